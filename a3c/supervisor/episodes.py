"""Count and log the training episodes that workers report."""

from collections.abc import Callable, Mapping

from a3c.store.checkpoint import Progress
from a3c.store.files import Row
from a3c.store.folder import RunFolder
from envs.infos import Means

_MOST_BYTES_AN_HOUR = 1e9
_LEAST_BYTES_TO_JUDGE = 5e6


class EpisodeLog:
    def __init__(self, folder: RunFolder, progress: Progress, log_every: int, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._progress = progress
        self._log_every = log_every
        self._warn = warn
        self._first_second = progress.seconds
        self._bytes = 0
        self._has_warned = False
        self._lengths = Means()
        self._infos = Means()

    def add(self, row: Row, info: Mapping[str, float]) -> None:
        progress = self._progress
        progress.add_episode(row["score"])
        self._lengths.add({"episode_length/training": row["length"]})
        self._infos.add(info)
        if progress.episodes % self._log_every:
            progress.episodes_unlogged += 1
        else:
            self._bytes += self._folder.log("episodes", row)

    def take_scalars(self) -> dict[str, float]:
        """Return the means over the episodes that have ended since the last call."""
        self._check_growth()
        return self._lengths.take() | {f"info/{key}": mean for key, mean in self._infos.take().items()}

    def _check_growth(self) -> None:
        hourly = 3600 * self._bytes / max(self._progress.seconds - self._first_second, 1e-3)
        if self._bytes > _LEAST_BYTES_TO_JUDGE and hourly > _MOST_BYTES_AN_HOUR and not self._has_warned:
            self._has_warned = True
            self._warn(f"episodes.jsonl grows by {hourly / 1e9:.1f} GB an hour; --log-every-episode 100 thins it")
