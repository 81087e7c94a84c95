"""The three C extensions. Everything else is in setup.cfg."""

import platform
import runpy
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FLAGS = ["-std=gnu11", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fvisibility=hidden", "-Wall", "-Wno-psabi"]
# Only these files may use the wider instructions: the module picks among them at run time.
INSTRUCTION_SETS = {"avx2.c": ["-mavx2", "-mfma"], "avx512.c": ["-mavx512f", "-mfma"]}
# Each of the interpreter's handlers must keep a jump of its own, for the processor to predict. Clang ignores these.
FILE_FLAGS = INSTRUCTION_SETS | {"fast.c": ["-O2", "-g0", "-fno-gcse", "-fno-crossjumping", "-fno-tree-vectorize"]}
source_digest = runpy.run_path("envs/extension.py")["source_digest"]


class BuildPerInstructionSet(build_ext):
    def build_extensions(self) -> None:
        compile_all = self.compiler.compile

        def compile_each(sources: list[str], *, extra_postargs: list[str], **options: object) -> list[str]:
            flags = {source: extra_postargs + FILE_FLAGS.get(Path(source).name, []) for source in sources}
            return [compile_all([source], extra_postargs=flags[source], **options)[0] for source in sources]

        self.compiler.compile = compile_each
        super().build_extensions()


def extension(name: str, folder: Path) -> Extension:
    x86 = platform.machine() == "x86_64"
    return Extension(
        name,
        sources=[str(path) for path in sorted(folder.glob("*.c")) if x86 or path.name not in INSTRUCTION_SETS],
        depends=[str(path) for path in sorted(folder.glob("*.h"))],
        define_macros=[("Py_LIMITED_API", "0x030B0000"), ("SOURCE_DIGEST", f'"{source_digest(folder)}"')],
        extra_compile_args=FLAGS,
        libraries=["m"],
        py_limited_api=True,
        optional=True,  # without a compiler the package still works, slowly, and says so
    )


setup(
    ext_modules=[
        extension("a3c.engines.native._kernels", Path("a3c/engines/native/kernels")),
        extension("envs.atari._frames", Path("envs/atari/preprocessing")),
        extension("envs.atari.console._core", Path("envs/atari/console/core")),
    ],
    cmdclass={"build_ext": BuildPerInstructionSet},
)
