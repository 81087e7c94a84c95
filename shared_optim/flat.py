"""Many tensors as views of one buffer."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

CACHE_LINE_BYTES = 64


def flat_like(tensors: Sequence[Tensor], *, shared: bool) -> list[Tensor]:
    """Return zeros with each tensor's shape, dtype and memory order, as views of one buffer per dtype.

    Every view starts on a cache line, so that no two of them contend for one.
    """
    views: dict[int, Tensor] = {}
    for dtype in {tensor.dtype for tensor in tensors}:
        members = {index: tensor for index, tensor in enumerate(tensors) if tensor.dtype == dtype}
        line = CACHE_LINE_BYTES // dtype.itemsize
        sizes = [-(-tensor.numel() // line) * line for tensor in members.values()]
        buffer = torch.zeros(sum(sizes), dtype=dtype)
        if shared:
            buffer.share_memory_()
        for (index, tensor), start in zip(members.items(), accumulate(sizes, initial=0), strict=False):
            # empty_like keeps the order of the axes in memory and closes any gaps between them.
            strides = torch.empty_like(tensor).stride()
            views[index] = buffer.as_strided(tensor.shape, strides, start)
    return [views[index] for index in range(len(tensors))]
