"""How much memory an engine needs for a model, told before the engine is made."""

from typing import NamedTuple

import torch
from torch import Tensor

from a3c.engines.native.loading import instruction_sets
from a3c.engines.native.network import grad_lanes, is_outer
from a3c.engines.native.operations import Graph, Unsupported
from a3c.engines.native.tracing import trace
from a3c.models.model import Model

_BYTES_PER_POSITION = 16  # its source and its origin


class EngineBytes(NamedTuple):
    """At most. The native engine touches a tape only as far as the observations change."""

    step: int  # for each lane and each step of a pass
    lane: int  # for each lane's gradient


def engine_bytes(wanted: str, model: Model, observations: Tensor) -> EngineBytes:
    """`wanted` is "auto", "native" or "torch", and `observations` is a batch that the model takes."""
    if wanted != "torch" and instruction_sets():
        try:
            return _native_bytes(trace(model))
        except Unsupported:
            pass
    return EngineBytes(2 * saved_bytes(model, observations[:1]), model.weight_bytes())


def _native_bytes(graph: Graph) -> EngineBytes:
    step = lane = 0
    for operation, count in grad_lanes(graph, 2).items():
        if operation.kind == "pixels":
            step += operation.shape.size
        else:  # where the lanes take turns, they have one tape of gradients among them
            step += 4 * operation.shape.size * (2 if count > 1 else 1) + _BYTES_PER_POSITION * operation.shape.positions
        lane += 0 if is_outer(operation) else sum(tensor.nbytes for tensor in operation.parameters())
    return EngineBytes(step, lane)


@torch.enable_grad()
def saved_bytes(model: Model, observations: Tensor) -> int:
    """What autograd keeps of a pass over these observations."""
    saved: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> None:
        saved[tensor.untyped_storage().data_ptr()] = tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: torch.empty(0)):
        model.stand_in()(observations)
    own = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    return sum(tensor.nbytes for address, tensor in saved.items() if address not in own)
