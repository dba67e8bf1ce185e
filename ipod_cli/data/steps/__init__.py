"""The steps of preparation. Each takes a `Table` and returns one, with notes on what it did or found."""
