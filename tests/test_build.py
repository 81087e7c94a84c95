"""What a build does without a compiler, with C that does not compile, and on another Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import envs

ROOT = Path(__file__).parent.parent


@pytest.fixture
def build(tmp_path):
    """Build a tree whose only C is one broken file."""
    for name in ("setup.py", "envs/extension.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "a3c/engines/native/kernels").mkdir(parents=True)
    (tmp_path / "a3c/engines/native/kernels/module.c").write_text("#error the cause\n")
    command = [sys.executable, "setup.py", "build_ext", "--inplace"]
    return lambda **env: subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)


def test_a_file_that_does_not_compile_fails_the_build_with_the_compilers_words(build):
    result = build()
    assert result.returncode != 0
    assert "the cause" in result.stderr


def test_without_a_compiler_the_extensions_are_left_out(build):
    result = build(CC="no-such-compiler")
    assert result.returncode == 0, result.stderr
    assert "found no C compiler" in result.stderr


@pytest.mark.parametrize("emulator", ["builtin", "ale"])
def test_the_c_counts_its_references_to_none_as_an_older_python_needs(emulator):
    """.ci/versions runs this on 3.11 with extensions that the newest Python built."""
    env = envs.AtariVectorEnv("Pong", 1, emulator=emulator)
    env.reset(seed=0)
    before = sys.getrefcount(None)
    for _ in range(300):
        env.step(np.zeros(1, int))
    assert sys.getrefcount(None) > before - 150
