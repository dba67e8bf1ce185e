"""The estimators that `compare` sets against ours. Each takes centred rows and returns an `Estimate`."""
