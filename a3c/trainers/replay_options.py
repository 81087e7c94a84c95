"""The options of the methods that learn from a replay."""

from a3c.config import Settings, option
from a3c.errors import BadInput


class ReplayOptions(Settings):
    replay_size: int = option(
        "1M", "the steps that all workers' replays hold together", within="[100, 1e10]", free=True
    )
    replay_start: int = option("50k", "the steps that they must hold before learning starts", within="[1, 1e10]")
    batch_size: int = option(32, "the steps that are drawn for an update", within="[1, 4096]")

    def require_an_update(self) -> None:
        if self.steps < self.replay_start:
            raise BadInput(
                f"a run of {self.steps:,} steps would make no update, since learning starts after "
                f"{self.replay_start:,}: raise --steps, or lower --replay-start"
            )
