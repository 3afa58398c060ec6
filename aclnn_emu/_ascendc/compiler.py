"""The C++ compiler, set up for Ascend C: its flags, our headers, and what its errors mean."""

import functools
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from aclnn_emu._ascendc.spellings import project_headers
from aclnn_emu._base import builds
from aclnn_emu._base.cache import cache_folder
from aclnn_emu._base.compilers import compiler, words_of
from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._base.settings import PROJECT_FLAGS_VARIABLE
from aclnn_emu._base.sources import INCLUDE

# The vendor's compiler accepts much that GCC only takes with these, and kernels pun types freely.
DIALECT = ["-std=gnu++17", "-fno-strict-aliasing", "-fpermissive", "-Wno-narrowing"]
_LIBRARY = ["-g", "-fPIC", "-fvisibility=hidden", "-w", "-ffp-contract=off"]

_INCLUDED = re.compile(r'#include "(.*)"')
LINKING = ["-shared", "-Wl,--no-undefined", "-Wl,-Bsymbolic"]

_OUT_OF_SCOPE = {
    "the cube unit": r"[mM]atmul\w*|MATMUL\w*|TCubeTiling|Mmad\w*|LoadData\w*|Fixpipe\w*"
    r"|__cube__|Nd2NzParams|conv[23]d\w*"
    r"|(?:[ABC]|CO)[12]\W* (?:is not a member of|in) \W*AscendC::(?:T|Que)Position",
    "vector registers": r"MicroAPI|RegTensor|MaskReg|__VEC_SCOPE__|__simd_\w+|atvoss/\S*",
    "SIMT threads": r"Simt|__simt_\w+|simt_api/\S*|threadIdx",
    "the l0op interface": r"l0op|opdev/\w+",
}


def _headers_key(ours: str) -> list[object]:
    """A precompiled header hides what it includes from a build's own list of its inputs."""
    paths, known = [INCLUDE / "aclnn_emu_ascendc" / ours], {}
    for path in paths:
        if path not in known:
            known[path] = text = path.read_text("utf-8")
            paths += [(path.parent / each).resolve() for each in _INCLUDED.findall(text)]
    return [project_headers(), known]


@functools.cache
def _prepared(ours: str, *driver: str) -> list[str]:
    """Flags that include one of our headers, precompiled, and find the vendor's names for all."""
    built_at = os.stat(shutil.which(driver[0]) or "").st_mtime_ns
    with builds.build_folder(cache_folder(), ours, driver, built_at, _headers_key(ours)) as folder:
        header, compiled = folder / "prefix.h", folder / "prefix.h.gch"
        flags = [f"-I{folder}", f"-I{INCLUDE}"]
        files = {"prefix.h": f'#include "aclnn_emu_ascendc/{ours}"\n'} | project_headers()
        if not (compiled.exists() and all((folder / name).exists() for name in files)):
            for name, text in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text)
            fresh = str(folder / "fresh")
            builds.run_tool([*driver, *flags, "-x", "c++-header", str(header), "-o", fresh])
            os.replace(fresh, compiled)
    return [*flags, "-include", str(header)]


def driver() -> list[str]:
    """What compiles and links a project's libraries."""
    if sys.platform != "linux":
        raise ToolkitError("Ascend C kernels run only on Linux", "use a Linux container")
    return [*compiler("CXX"), *_LIBRARY, *words_of("CXXFLAGS"), *DIALECT]


def header_flags(ours: str) -> list[str]:
    return _prepared(ours, *driver())


def user_flags() -> list[str]:
    return [*shlex.split(os.environ.get(PROJECT_FLAGS_VARIABLE, "")), *words_of("CPPFLAGS")]


def read_source(path: Path) -> str:
    """Bytes that are no UTF-8, as in comments saved as GBK, survive `write_source`."""
    return path.read_text("utf-8-sig", "surrogateescape")


def write_source(path: Path, text: str) -> None:
    path.write_text(text, "utf-8", "surrogateescape")


def explained(what: str, output: str) -> ToolkitError:
    """Code that is out of scope fails with pages of errors, which one sentence replaces."""
    errors = [line for line in output.splitlines() if re.search("error: |undefined ref", line)]
    for line in errors:
        place, _, complaint = re.sub("did you mean.*", "", line).partition(": ")
        for unit, names in _OUT_OF_SCOPE.items():
            if used := re.search(rf"\b(?:{names})", complaint):
                name = re.match(r"[\w/.]+", used[0])
                problem = f"{what} uses {unit} ({name and name[0]} at {place})"
                fix = "only vector kernels run here; give --ops a stand-in in NumPy instead"
                return ToolkitError(f"{problem}, which the emulator lacks", fix)
    fix = "correct the errors that the compiler names; docs/ascend-c.md lists the calls that exist"
    return ToolkitError(f"{what} does not compile", fix, output)
