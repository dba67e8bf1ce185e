"""The estimators: arrays in, frozen dataclasses out."""
