"""Pairwise tilting: each 2 × 2 block of Ω from the residuals of two variables on a few controls."""
