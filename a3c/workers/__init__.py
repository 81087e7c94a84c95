"""What a run's child processes do: train, learn from others' rollouts, or evaluate."""
