"""The choice of the matrix's values, given the factors and the edges."""
