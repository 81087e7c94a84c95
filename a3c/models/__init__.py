"""Torch modules: the single definition of each network, and of the running statistics in front of it."""
