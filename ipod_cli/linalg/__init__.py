"""Linear algebra for matrices too large to hold densely."""
