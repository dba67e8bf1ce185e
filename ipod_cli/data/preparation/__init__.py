"""From a table to the matrix that an estimator takes."""
