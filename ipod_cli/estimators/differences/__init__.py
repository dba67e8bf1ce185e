"""Tests of how the networks of groups differ."""
