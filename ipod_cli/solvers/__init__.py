"""The column LPs of CLIME, and the pairs' regressions of tilting."""
