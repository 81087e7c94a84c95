"""Learning curves: read them from run folders, combine seeds, and draw them beside published ones."""
