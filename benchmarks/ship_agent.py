"""Make a shipped agent from a checkpoint: no optimiser statistics, and weights in half precision."""

import argparse
from dataclasses import replace
from pathlib import Path

from a3c.store.checkpoint import Checkpoint
from a3c.store.shipped import SHIPPED

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("name")
    options = parser.parse_args()
    checkpoint = Checkpoint.read(options.checkpoint)
    model = {name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in checkpoint.model.items()}
    replace(checkpoint, model=model, optimizer=None, evaluation=None).write(SHIPPED / f"{options.name}.pt")
