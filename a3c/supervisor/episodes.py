"""Count and log the training episodes that workers report."""

from collections.abc import Mapping

from a3c.store.checkpoint import Progress
from a3c.store.files import Row
from a3c.store.folder import RunFolder
from envs.infos import Means

SINGLE_EPISODES = 20_000  # a run's first episodes get a row each


def episodes_per_row(episodes: int) -> int:
    """It doubles whenever the count does, so the log grows with the count's logarithm: to 25 MB for 10**12."""
    return 2 ** (episodes // SINGLE_EPISODES).bit_length()


class EpisodeLog:
    """Every episode counts in one row of episodes.jsonl: its own, or one with the means of several."""

    def __init__(self, folder: RunFolder, progress: Progress, least_per_row: int) -> None:
        self._folder = folder
        self._progress = progress
        self._least_per_row = least_per_row
        self._waiting = 0  # episodes that have no row yet
        self._last: Row = {}
        self._row_means = Means()
        self._lengths = Means()
        self._infos = Means()

    def add(self, row: Row, info: Mapping[str, float]) -> None:
        progress = self._progress
        per_row = max(self._least_per_row, episodes_per_row(progress.episodes))
        progress.add_episode(row["score"])
        self._lengths.add({"episode_length/training": row["length"]})
        self._infos.add(info)
        progress.episodes_unlogged += 1
        self._waiting += 1
        self._last = row
        self._row_means.add({name: row[name] for name in ("score", "length") if row[name] is not None})
        if self._waiting >= per_row:
            self.end_row()

    def end_row(self) -> None:
        """Log the episodes that wait for a row. Call it before a checkpoint, so that a resume loses none."""
        if not self._waiting:
            return
        row, means = self._last, self._row_means.take()
        if self._waiting > 1:
            row = row | {"worker": None, "score": None} | means | {"episodes": self._waiting}
        self._folder.log("episodes", row)
        self._progress.episodes_unlogged -= 1
        self._waiting = 0

    def take_scalars(self) -> dict[str, float]:
        """Return the means over the episodes that have ended since the last call."""
        return self._lengths.take() | {f"info/{key}": mean for key, mean in self._infos.take().items()}
