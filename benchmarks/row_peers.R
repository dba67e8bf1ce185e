# Calls the R peers that take rows, for peers.py: Rscript row_peers.R PEER FILE N P K
# FILE holds N x P raw doubles, and is replaced by P x P matrices that are nonzero at the links.
# The seconds spent in the peer are printed.

arguments <- commandArgs(trailingOnly = TRUE)
peer <- arguments[1]
file <- arguments[2]
sizes <- as.integer(arguments[3:5])
rows <- matrix(readBin(file, "double", sizes[1] * sizes[2]), sizes[1], sizes[2])
suppressMessages(library(peer, character.only = TRUE))

estimate <- switch(peer,
  IsingFit = function() IsingFit(rows, plot = FALSE, progressbar = FALSE)$weiadj,
  qgraph = function() EBICglasso(cor(rows, method = "spearman"), nrow(rows), threshold = TRUE),
  SpiecEasi = function() {
    subsamples <- list(rep.num = 20) # With more than one core, its workers fail to find the solver.
    fit <- spiec.easi(rows, method = "mb", lambda.min.ratio = 1e-2, nlambda = 20, pulsar.params = subsamples)
    as.matrix(getRefit(fit))
  },
  fnets = function() {
    fit <- fnets(scale(rows), q = sizes[3], var.order = 1, do.lrpc = TRUE, do.threshold = TRUE)
    c(fit$lrpc$pc, fit$idio.var$beta)
  },
  graphicalVAR = function() {
    fit <- graphicalVAR(rows, verbose = FALSE)
    c(fit$PCC, fit$PDC)
  },
  mlVAR = function() { # The first three columns are the subject, the day and the beep.
    diary <- as.data.frame(rows)
    fit <- mlVAR(diary, names(diary)[-(1:3)], "V1",
      dayvar = "V2", beepvar = "V3", temporal = "orthogonal", contemporaneous = "orthogonal", verbose = FALSE
    )
    c(getNet(fit, "contemporaneous", nonsig = "hide", rule = "and"), getNet(fit, "temporal", nonsig = "hide"))
  }
)
seconds <- system.time(found <- estimate())[["elapsed"]]
writeBin(as.double(found), file)
cat("\n", seconds, "\n")
