"""Estimate large precision matrices, and the networks they encode, after removing hidden factors."""
