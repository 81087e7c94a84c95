"""Processes and files: the supervisor, its workers and evaluator, checkpoints and metrics."""
