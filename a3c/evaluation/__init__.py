"""Play whole games with fixed weights: the evaluator's games, and saved agents."""
