"""RGB frames as an MP4 or a GIF. Needs the `video` extra."""

import io
import itertools
from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from PIL import Image

_LEAST_HEIGHT = 400  # players blur a small picture when they enlarge it


def video_bytes(frames: Iterator[np.ndarray], fps: float, suffix: str) -> bytes:
    buffer = io.BytesIO()
    write = _write_gif if suffix.lower() == ".gif" else _write_mp4
    write(buffer, frames, fps)
    return buffer.getvalue()


def _write_gif(buffer: io.BytesIO, frames: Iterator[np.ndarray], fps: float) -> None:
    images: list[Image.Image] = []
    hundredths = []
    shown = 0  # a GIF counts in hundredths of a second, and players slow down any frame of less than two
    for number, frame in enumerate(frames, start=1):
        duration = round(100 * number / fps) - shown
        if duration >= 2 or not images:
            images.append(Image.fromarray(frame.copy()).convert("RGB").quantize())
            hundredths.append(max(duration, 2))
            shown += hundredths[-1]
    durations = [10 * each for each in hundredths]
    images[0].save(buffer, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)


def _write_mp4(buffer: io.BytesIO, frames: Iterator[np.ndarray], fps: float) -> None:
    first = next(frames)
    zoom = -(-_LEAST_HEIGHT // len(first))
    height, width = (zoom * side // 2 * 2 for side in first.shape[:2])  # H.264 halves both for the colours
    with av.open(buffer, "w", format="mp4") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1000), {"preset": "veryfast"})
        stream.height, stream.width, stream.pix_fmt = height, width, "yuv420p"
        for frame in itertools.chain([first], frames):
            picture = frame.repeat(zoom, axis=0).repeat(zoom, axis=1)[:height, :width, :3]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")))
        container.mux(stream.encode())
