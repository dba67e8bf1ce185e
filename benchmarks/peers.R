# Calls the R peers for peers.py: Rscript peers.R TASK FILE P ARGUMENTS...
# FILE holds a P x P correlation matrix as raw doubles. The seconds spent in the solver are printed.

arguments <- commandArgs(trailingOnly = TRUE)
task <- arguments[1]
file <- arguments[2]
p <- as.integer(arguments[3])
numbers <- as.numeric(arguments[-(1:3)])
correlation <- matrix(readBin(file, "double", p * p), p, p)

# The graphical lasso with the least BIC along a falling grid, with warm starts and a free diagonal.
# The path stops once BIC has risen `patience` times, as the densest fits are the slowest.
tuned_glasso <- function(n, patience, grid) {
  best <- list(bic = Inf)
  fit <- NULL
  rises <- 0
  for (lambda in grid) {
    penalty <- lambda * (1 - diag(p))
    start <- if (is.null(fit)) "cold" else "warm"
    fit <- glassoFast::glassoFast(correlation, penalty, start = start, w.init = fit$w, wi.init = fit$wi)
    edges <- sum(fit$wi[upper.tri(fit$wi)] != 0)
    bic <- sum(correlation * fit$wi) - 2 * sum(log(diag(chol(fit$wi)))) + edges * log(n) / n
    if (bic < best$bic) best <- list(bic = bic, precision = fit$wi) else rises <- rises + 1
    if (rises == patience) break
  }
  writeBin(as.vector(best$precision), file)
}

# One estimate for each pair of penalties. Any rows with the right products will do.
l0_path <- function(n) {
  spectrum <- eigen(correlation, symmetric = TRUE)
  rows <- t(spectrum$vectors) * sqrt(pmax(spectrum$values, 0))
  grid <- expand.grid(l0 = c(12, 16, 20, 26, 34) / n, l2 = c(0, 10) / n)
  # By default it never links a pair whose correlation is under 0.5.
  fit <- function(l0, l2) {
    gL0Learn::gL0Learn.gfit(rows, l0 = l0, l2 = l2, active_set = 0.3, super_active_set = "full")$theta
  }
  writeBin(as.vector(suppressWarnings(mapply(fit, grid$l0, grid$l2))), file)
}

# The edges of posterior probability above a half, under a prior of four neighbours for each variable.
bayesian_graph <- function(n) {
  fit <- BDgraph::bdgraph.mpl(n * correlation, n, iter = 100 * p, g.prior = 4 / p, cores = 1, verbose = FALSE)
  writeBin(as.vector(1 * (fit$p_links + t(fit$p_links) > 0.5)), file)
}

ebic_glasso <- function(n) {
  fit <- suppressWarnings(qgraph::EBICglasso(correlation, n, returnAllResults = TRUE, verbose = FALSE))
  writeBin(as.vector(fit$optwi), file)
}

set.seed(0)
run <- switch(task,
  gL0Learn = function() l0_path(numbers),
  BDgraph = function() bayesian_graph(numbers),
  qgraph = function() ebic_glasso(numbers),
  tuned = function() tuned_glasso(numbers[1], numbers[2], numbers[-(1:2)]),
  glassoFast = function() glassoFast::glassoFast(correlation, numbers),
  huge = function() huge::huge(correlation, numbers, method = "glasso", verbose = FALSE),
  fastclime = function() fastclime::fastclime(correlation, lambda.min = numbers),
  flare = function() flare::sugm(correlation, numbers, method = "clime", verbose = FALSE)
)
invisible(loadNamespace(if (task == "tuned") "glassoFast" else task))
cat("\n", system.time(run())[["elapsed"]], "\n")
