"""A moment of a game that can be returned to, in this process or in another."""

import json
import zlib
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from envs.task import TaskError

_MAGIC = b"hogwild-a3c Atari state\n"
_CHECKSUM_BYTES = 4


@dataclass(frozen=True, kw_only=True)
class AtariState:
    """What `clone_state` returns. It takes 101 kB; `bytes(state)` and a pickle are compressed, and have a checksum."""

    game: str
    obs_type: str
    version: str  # a digest of the console's C, and of the game's entry in games.toml
    machine: bytes = field(repr=False)  # as core/state.c writes it
    noop_stream: dict[str, Any] | None = field(repr=False)  # None if the state leaves chance as it finds it
    early_reward: float  # what the no-ops earned, if the episode's first step is yet to come
    ended: bool

    def __bytes__(self) -> bytes:
        header = asdict(self)
        machine = header.pop("machine")
        body = zlib.compress(json.dumps(header).encode() + b"\n" + machine, level=1)
        return _MAGIC + _checksum(body) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if not data.startswith(_MAGIC):
            raise TaskError("these bytes are not a state from clone_state(), or their beginning is damaged")
        checksum, body = data[len(_MAGIC) :][:_CHECKSUM_BYTES], data[len(_MAGIC) + _CHECKSUM_BYTES :]
        if not body or checksum != _checksum(body):
            raise TaskError("the state is damaged: its checksum does not match")
        try:
            header, _, machine = zlib.decompress(body).partition(b"\n")
            return cls(machine=machine, **json.loads(header))
        except (zlib.error, TypeError, ValueError):
            raise TaskError("the state is from another version of the console") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return AtariState.from_bytes, (bytes(self),)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES)
