"""Give a torch port the initial weights and the batches that a TensorFlow trace holds."""

import argparse
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn


def arguments(about: str | None, switch: str, meaning: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("theirs", help="the TensorFlow trace to replay")
    parser.add_argument("ours", help="the trace to write")
    parser.add_argument(switch, action="store_true", help=meaning)
    return parser


@torch.no_grad()
def load_weights(file: str, layers: Mapping[str, nn.Module]) -> None:
    """Fill each torch layer from the Keras layer of that name, whose kernel is [in, out] or HWIO."""
    with np.load(file) as trace:
        for name, layer in layers.items():
            kernel, bias = (torch.from_numpy(trace[f"0/weight/{name}/{part}"]) for part in ("kernel", "bias"))
            layer.load_state_dict(
                {"weight": kernel.t() if kernel.dim() == 2 else kernel.permute(3, 2, 0, 1), "bias": bias}
            )


def batches(file: str) -> Iterator[dict[str, Tensor]]:
    steps: dict[int, dict[str, Tensor]] = {}
    with np.load(file) as trace:
        for key in trace:
            step, kind, name = key.split("/", 2)
            if kind == "input":
                steps.setdefault(int(step), {})[name] = torch.from_numpy(trace[key])
    return (steps[step] for step in sorted(steps))
