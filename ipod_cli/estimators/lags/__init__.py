"""A sparse vector autoregression beneath the factors."""
