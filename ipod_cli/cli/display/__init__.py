"""What the program shows, on standard output and standard error."""
