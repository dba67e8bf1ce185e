"""CLIME, one column at a time: trace the path, solve with HiGHS, certify on the full problem."""
