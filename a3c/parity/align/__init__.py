"""Decide which tensor of one trace is which of the other, and in what layout."""
