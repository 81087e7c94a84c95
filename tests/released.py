"""Runs that earlier releases stored, and what those releases made of them. `data/record_release.py` records both."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import torch

import a3c

DATA = Path(__file__).parent / "data"
RESUMED_STEPS = 200


def recorded_runs():
    """Map each stored run's folder to its recorded results."""
    files = sorted(DATA.glob("release-*/runs.json"))
    return {file.parent / name: run for file in files for name, run in json.loads(file.read_text()).items()}


def command(name, *words):
    """Run a command in this process, and return its exit status."""
    try:
        return importlib.import_module(f"a3c.{name}").main([str(word) for word in words])
    except SystemExit as ending:
        return ending.code


def weights(checkpoint):
    return np.concatenate([p.detach().numpy().ravel() for p in a3c.load(checkpoint).model.parameters()]).astype(float)


def resume(stored, folder, *flags, edit=None):
    """Train a copy of a stored run a little further, and return how its weights moved."""
    shutil.copytree(stored, folder)
    before = weights(folder / "latest.pt")
    checkpoint = torch.load(folder / "latest.pt", weights_only=True)
    if edit:
        edit(checkpoint)
        torch.save(checkpoint, folder / "latest.pt")
    limits = ["--steps", checkpoint["steps"] + RESUMED_STEPS, "--workers", 0, "--eval-every", 0]
    assert command("train", "--resume", folder, *flags, *limits) == 0
    return weights(folder / "latest.pt") - before
