"""From bytes to a `Frame`: one module for each format, and the search for the table among loose cells."""
