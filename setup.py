"""The three C extensions. Everything else is in setup.cfg.

Without a compiler the package installs without them: it then works, slowly, and says so. With one, a file that does not
compile fails the install, since pip shows the compiler's error only then.
"""

import runpy
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FLAGS = ["-std=gnu11", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fvisibility=hidden", "-Wall", "-Wno-psabi"]
# Only these files may use the wider instructions: the module picks among them at run time.
X86_FLAGS = {"avx2.c": ["-mavx2", "-mfma"], "avx512.c": ["-mavx512f", "-mavx512bw", "-mfma"]}
ONLY_FOR = dict.fromkeys(X86_FLAGS, "__x86_64__") | {"neon.c": "__aarch64__"}
INTERPRETER_FLAGS = ["-O2", "-g0", "-fno-tree-vectorize"]
# Each of the interpreter's handlers must keep a jump of its own, for the processor to predict. clang needs no telling.
GCC_INTERPRETER_FLAGS = ["-fno-gcse", "-fno-crossjumping"]
source_files, source_digest = map(runpy.run_path("envs/extension.py").get, ["source_files", "source_digest"])


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        macros = self.predefined_macros()
        if macros is None:
            self.warn("found no C compiler with Python's headers, so the C extensions are left out")
            self.extensions = []
            return
        flags = X86_FLAGS | {"fast.c": INTERPRETER_FLAGS + ([] if "__clang__" in macros else GCC_INTERPRETER_FLAGS)}
        compile_all = self.compiler.compile

        def compile_each(sources: list[str], *, extra_postargs: list[str], **options: object) -> list[str]:
            return [
                compile_all([source], extra_postargs=extra_postargs + flags.get(Path(source).name, []), **options)[0]
                for source in sources
                if Path(source).name not in ONLY_FOR or ONLY_FOR[Path(source).name] in macros
            ]

        self.compiler.compile = compile_each
        super().build_extensions()

    def predefined_macros(self) -> list[str] | None:
        """Ask the compiler, which may be a cross-compiler, what it is. Return None if there is none to build with."""
        if not any(Path(folder, "Python.h").exists() for folder in self.include_dirs):
            return None
        command = [*self.compiler.compiler_so, "-dM", "-E", "-x", "c", "-"]
        try:
            return subprocess.run(command, input="", stdout=subprocess.PIPE, text=True, check=True).stdout.split()
        except FileNotFoundError:
            return None


def extension(name: str, folder: Path) -> Extension:
    return Extension(
        name,
        sources=[str(path) for path in source_files(folder) if path.suffix == ".c"],
        include_dirs=["envs/include"],
        define_macros=[("Py_LIMITED_API", "0x030B0000"), ("SOURCE_DIGEST", f'"{source_digest(folder)}"')],
        extra_compile_args=FLAGS,
        libraries=["m"],
        py_limited_api=True,
    )


setup(
    ext_modules=[
        extension("a3c.engines.native._kernels", Path("a3c/engines/native/kernels")),
        extension("envs.atari._frames", Path("envs/atari/preprocessing")),
        extension("envs.atari.console._core", Path("envs/atari/console/core")),
    ],
    cmdclass={"build_ext": BuildExtensions},
)
