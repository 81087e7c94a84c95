"""Sweeps: which trials there are, how they are run, and what they come to."""
