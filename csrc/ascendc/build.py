"""Describes the Ascend C engine's extension module to cffi. Paths start at the project root."""

import re
from pathlib import Path

from cffi import FFI

FOLDER = Path("csrc/ascendc/engine")
SHARED = Path("include/aclnn_emu_ascendc")
DECLARED = [SHARED / "tiling_call.h", FOLDER / "launch.h"]

# A compiler that fused multiplications with additions would change the results.
FLAGS = ["-std=gnu11", "-O3", "-ffp-contract=off", "-fno-trapping-math", "-fvisibility=hidden"]

ffi = FFI()
for header in DECLARED:
    ffi.cdef(re.sub(r"(?m)^#.*", "", header.read_text()))
ffi.set_source(
    "aclnn_emu._ascendc._engine",
    "".join(f'#include "{header.name}"\n' for header in DECLARED),
    sources=sorted(map(str, FOLDER.glob("*.c"))),
    depends=sorted(map(str, [*FOLDER.glob("*.h"), *SHARED.glob("*.h")])),
    include_dirs=[str(FOLDER), str(SHARED)],
    define_macros=[("_GNU_SOURCE", "1")],
    libraries=["m", "rt", "dl"],
    extra_compile_args=FLAGS,
)
