"""The choice of edges."""
