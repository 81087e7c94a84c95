"""One run from its plan to its result: the machine's limits, the launch, health, the logs and the terminal."""
