"""Builds the native modules and packs the files that a toolkit root is made from."""

import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_py import build_py

# It needs Linux's timers and fibres.
_ENGINE = ["csrc/ascendc/build.py:ffi"] if sys.platform == "linux" else []


class BuildWithToolkitSources(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            packed = Path(self.build_lib, "aclnn_emu", "_toolkit", "sources")
            for folder in ("include", "csrc/toolkit", "csrc/ascendc/host", "samples/mistakes"):
                shutil.copytree(folder, packed / folder, dirs_exist_ok=True)


def _files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path().glob(pattern))


setup(
    cmdclass={"build_py": BuildWithToolkitSources},
    cffi_modules=["csrc/kernels/build.py:ffi", *_ENGINE],
    ext_modules=[
        Extension(
            "aclnn_emu._base.shim",
            sources=_files("csrc/shim/*.c"),
            depends=_files("csrc/shim/*.h", "csrc/toolkit/*.h"),
            include_dirs=["csrc/toolkit"],
            libraries=["m"],
            extra_compile_args=["-std=gnu11", "-fvisibility=hidden", "-fexceptions"],
        )
    ],
)
