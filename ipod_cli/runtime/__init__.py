"""What the numerical code runs on: threads, a cluster, compiled kernels and the machine's limits."""
