"""A built-in Atari 2600, which plays the standard games exactly as ale-py does, several times as fast."""
