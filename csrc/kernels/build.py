"""Describes the extension module of the kernels to cffi. Paths are relative to the project root."""

import re
from pathlib import Path

from cffi import FFI

FOLDER = Path("csrc/kernels")

# A compiler that fused multiplications with additions would change the results.
FLAGS = ["-std=gnu11", "-O3", "-ffp-contract=off", "-fvisibility=hidden", "-pthread"]

ffi = FFI()
ffi.cdef(re.sub(r"^#.*", "", (FOLDER / "kernels.h").read_text(), flags=re.MULTILINE))
ffi.set_source(
    "aclnn_emu._kernels._core",
    '#include "kernels.h"',
    sources=sorted(map(str, FOLDER.rglob("*.c"))),
    depends=sorted(map(str, FOLDER.rglob("*.h"))),
    include_dirs=[str(FOLDER)],
    libraries=["m"],
    extra_compile_args=FLAGS,
    extra_link_args=["-pthread"],
)
