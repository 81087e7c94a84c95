"""Atari games: their names, DeepMind's pipeline, and games that arrive wrapped."""
