"""What the commands share. Those that load torch are imported late, so that the one-thread guard goes first."""
