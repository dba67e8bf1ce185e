"""The choice of K, and the loadings."""
