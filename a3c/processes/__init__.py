"""Child processes, their restarts, shared counters and signals. Nothing here knows of learning."""
