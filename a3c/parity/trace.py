"""The trace format: a `.npz` whose keys are STEP/KIND/NAME, read and written one tensor at a time."""

import contextlib
import functools
import io
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from a3c.errors import BadInput

VERSION = 1  # under the key `version`; a trace without that key is of version 1
KINDS = ("input", "output", "loss", "grad", "weight")  # in their order within a step
_KEY = re.compile(rf"([0-9]{{1,18}})/({'|'.join(KINDS)})/(.+)")
_NUMBERS = "biuf"  # NumPy's kinds of dtype
_BLOCK = 2**20

File = str | os.PathLike[str]


class Key(NamedTuple):
    step: int
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.step}/{self.kind}/{self.name}"

    @classmethod
    def parse(cls, text: str) -> "Key":
        if not (match := _KEY.fullmatch(text)):
            raise ValueError(f"the key {text!r:.80} is not STEP/KIND/NAME with a KIND among {', '.join(KINDS)}")
        key = cls(int(match[1]), match[2], match[3])
        if key.step == 0 and key.kind != "weight":
            raise ValueError(f"{key} is in step 0, which holds only the initial weights: count updates from 1")
        return key


class Header(NamedTuple):
    member: str
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran_order: bool
    start: int  # of the elements, in bytes


class Trace:
    """An open trace. `headers` lists the tensors that `wanted` lets through, by step, then kind, then as written."""

    def __init__(self, file: File, wanted: Callable[[Key], bool] = lambda key: True) -> None:
        in_a_run = Path(file, "trace.npz")
        self.file = os.fspath(in_a_run if in_a_run.is_file() else file)
        with self._reading("it is not a whole .npz file"):
            self._archive = zipfile.ZipFile(self.file)
        try:
            found = self._index()
        except BadInput:
            self._archive.close()
            raise
        order = sorted(filter(wanted, found), key=lambda key: (key.step, KINDS.index(key.kind)))
        self.headers = {key: found[key] for key in order}
        self.left_out = len(found) - len(order)
        self.steps = {key.step for key in order}
        self.kinds = {key.kind for key in order}
        self._unread = {header.member for header in found.values()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._archive.close()

    def __contains__(self, key: Key) -> bool:
        return key in self.headers

    def read(self, key: Key) -> np.ndarray:
        self._unread.discard(self.headers[key].member)
        return self._load(self.headers[key])

    def verify_rest(self) -> None:
        """Check the tensors that were never read against their checksums, so that damage anywhere is found."""
        for member in self._unread:
            with self._open(member) as stream:
                while stream.read(_BLOCK):
                    pass

    def _index(self) -> dict[Key, Header]:
        members = [info for info in self._archive.infolist() if not info.is_dir()]
        if any(b"PK\1\2" in info.comment for info in members):  # a wrong length has swallowed the entries after it
            raise BadInput(f"cannot read {self.file}: its list of tensors is damaged")
        for info in members:  # first, since a later version may have other keys
            is_version = info.filename.removesuffix(".npy") == "version"
            if is_version and (version := self._load(self._header(info)).ravel().tolist()) != [VERSION]:
                shown = f"{version}"[1:-1]
                raise BadInput(f"{self.file} is a trace of version {shown:.40}, and only {VERSION} can be read")
        found: dict[Key, Header] = {}
        for info in members:
            if (text := info.filename.removesuffix(".npy")) == "version":
                continue
            try:
                key = Key.parse(text)
            except ValueError as error:
                raise BadInput(f"{self.file} is not a trace: {error}") from None
            if key in found:
                raise BadInput(f"{self.file} holds {key} twice")
            found[key] = self._header(info)
        if not found:
            raise BadInput(f"{self.file} holds no tensors")
        return found

    def _header(self, info: zipfile.ZipInfo) -> Header:
        with self._open(info.filename) as stream:
            is_first_version = npy.read_magic(stream) == (1, 0)
            length = stream.read(2 if is_first_version else 4)
            text = stream.read(min(int.from_bytes(length, "little"), 2**16))
            shape, fortran_order, dtype = _parse_header(length + text, is_first_version)
            start = stream.tell()
        where = f"{info.filename.removesuffix('.npy')} in {self.file}"
        if dtype.hasobject:
            raise BadInput(f"{where} is a pickled array, which is never loaded: save numbers, and leave out a None")
        if dtype.kind not in _NUMBERS:
            raise BadInput(f"{where} holds {dtype}, not real numbers: convert it to float32")
        if (held := info.file_size - start) != math.prod(shape) * dtype.itemsize or min(shape, default=0) < 0:
            raise BadInput(f"{where} is damaged: {held:,} bytes cannot be {dtype} {list(shape)}")
        return Header(info.filename, shape, dtype, fortran_order, start)

    def _load(self, header: Header) -> np.ndarray:
        with self._open(header.member) as stream:  # which tests the checksum on reaching the end
            stream.read(header.start)
            raw = np.empty(math.prod(header.shape) * header.dtype.itemsize, np.uint8)
            for start in range(0, raw.size, _BLOCK):
                raw.data[start : start + _BLOCK] = stream.read(_BLOCK)
            return raw.view(header.dtype).reshape(header.shape, order="F" if header.fortran_order else "C")

    @contextlib.contextmanager
    def _open(self, member: str) -> Iterator[IO[bytes]]:
        with self._reading(f"{member.removesuffix('.npy')} is damaged"), self._archive.open(member) as stream:
            yield stream

    @contextlib.contextmanager
    def _reading(self, otherwise: str) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # damage comes out of zipfile, zlib and NumPy's parser as a dozen types
            cause = error.strerror if isinstance(error, OSError) and error.filename else f"{otherwise} ({error})"
            raise BadInput(f"cannot read {self.file}: {cause}") from None


@functools.lru_cache(maxsize=1024)  # every step repeats the same few, and parsing costs more than a small tensor
def _parse_header(raw: bytes, is_first_version: bool) -> tuple[tuple[int, ...], bool, np.dtype]:
    return (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(io.BytesIO(raw))


class TraceWriter:
    """Writes each tensor as it comes. The file gets its name on `close`, so a killed writer leaves no false trace."""

    def __init__(self, file: File) -> None:
        self._file = Path(file)
        self._partial = self._file.with_name(f".{self._file.name}.partial")
        self._file.unlink(missing_ok=True)  # or an earlier run's trace would pass for this one's
        self._archive = zipfile.ZipFile(self._partial, "w")
        self._keys: set[Key] = set()
        self._write("version", np.array(VERSION))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(self, step: int, kind: str, name: str, value: ArrayLike) -> None:
        key, array = Key.parse(f"{step}/{kind}/{name}"), np.asarray(value)
        if key in self._keys:
            raise ValueError(f"{key} is in the trace already")
        if array.dtype.kind not in _NUMBERS:
            raise ValueError(f"{key} must be real numbers, not {array.dtype}")
        self._keys.add(key)
        self._write(str(key), array)

    def close(self) -> None:
        if self._archive.fp:
            self._archive.close()
            self._partial.replace(self._file)

    def _write(self, text: str, array: np.ndarray) -> None:
        # ZipInfo's default date is fixed, so that equal runs give equal files.
        with self._archive.open(zipfile.ZipInfo(f"{text}.npy"), "w", force_zip64=True) as stream:
            npy.write_array(stream, np.asarray(array, order="C"), allow_pickle=False)
