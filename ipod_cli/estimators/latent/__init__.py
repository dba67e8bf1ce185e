"""The latent Gaussian model for cells that are not exact: answers, counts, censored values and gaps."""
