"""What a user would want to know of a run that can go ahead."""

import math
import re
from collections.abc import Iterator

from a3c.config import Settings
from a3c.engines.native.updates import is_fused
from a3c.supervisor.sizes import LARGE_FRAME
from a3c.tasks.sample import Sample
from a3c.trainers import SharedState
from envs.atari import frames


def notices_for(config: Settings, sample: Sample, engine: str, shared: SharedState) -> Iterator[str]:
    spec = sample.spec
    if engine == "native" and not all(map(is_fused, shared.optimizers.values())):
        yield "the kernels lack this optimiser's rule, so torch applies the updates, at several times the cost"
    if config.protocol and not frames.native:
        yield "the C preprocessing was not built, and NumPy's costs about as much as the emulator"
    if config.protocol and re.fullmatch(r".*(?<!noframeskip)(?<!deterministic)-v[04]", config.env.lower()):
        yield f"in Gymnasium {config.env} skips 2 to 4 frames at random; here it always skips 4"
    if sample.notice:
        yield sample.notice
    if sample.unused_mask:
        yield f"this task has a mask of legal actions in {sample.unused_mask}: --action-mask auto would obey it"
    if spec.is_image and not spec.atari and math.prod(spec.shape[:2]) > LARGE_FRAME:
        weights = sum(parameter.numel() for parameter in shared.model.parameters())
        yield (
            f"frames of {spec.shape[0]}x{spec.shape[1]} make a slow network, of {weights / 1e6:.1f}M weights: "
            "try --resize 84"
        )
    pictures = [part for part in sample.encoding.parts if part.is_picture]
    is_still = pictures and all(part.place.stop - part.place.start in (1, 3) for part in pictures)
    if is_still and not spec.atari and not shared.model.state_size and config.frame_stack == 1:
        yield "a single frame shows no motion: if that matters here, try --frame-stack 4 or --lstm"
