"""One module per algorithm. Nothing here knows of processes."""
