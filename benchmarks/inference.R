# Calls the R peers for inference.py: Rscript inference.R METHOD FILE N P COUNT RATE
# FILE holds COUNT matrices of N x P raw doubles. Each is replaced by a P x P matrix with 1 for a discovery.
# For DiffNetFDR's methods, the two halves of the rows are the groups. The seconds spent are printed.

arguments <- commandArgs(trailingOnly = TRUE)
method <- arguments[1]
file <- arguments[2]
sizes <- as.integer(arguments[3:5])
rate <- as.numeric(arguments[6])
samples <- array(readBin(file, "double", prod(sizes)), sizes)

if (method %in% c("pcor", "pmat")) {
  suppressMessages(library(DiffNetFDR))
  groups <- rep(c("a", "b"), each = sizes[1] / 2)
  discover <- function(rows) DiffNet.FDR(rows, groups, alpha = rate, test.type = method)$Diff.edge
} else {
  suppressMessages(library(SILGGM))
  discover <- function(rows) SILGGM(rows, method = method, global = TRUE, alpha = rate)$global_decision[[1]]
}
seconds <- system.time(found <- apply(samples, 3, discover))[["elapsed"]]
writeBin(as.double(found), file)
cat("\n", seconds, "\n")
