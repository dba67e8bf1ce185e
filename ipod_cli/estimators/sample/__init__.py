"""The rows behind a fit: their gaps, weights, folds and covariance."""
