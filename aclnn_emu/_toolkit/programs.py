"""Compiles a user's sources against the toolkit, and keeps the result while they do not change."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from aclnn_emu._base import builds
from aclnn_emu._base.compilers import compiler, words_of
from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._toolkit.root import KERNEL_COMPILER, compile_flags, link_flags

C_SUFFIXES = (".c",)
CXX_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".asc")
_SANITIZE = ["-fsanitize=address,undefined", "-fno-omit-frame-pointer"]


def is_source(path: str) -> bool:
    return path.lower().endswith(C_SUFFIXES + CXX_SUFFIXES)


def _is_c(source: str) -> bool:
    return source.lower().endswith(C_SUFFIXES)


def _has_kernels(source: str) -> bool:
    is_cxx = source.lower().endswith(CXX_SUFFIXES)
    marks = rb"(?m)^[^/*\n]*(\b__global__\b.*\b__(aicore|vector|cube|mix)__|<<<.*>>>\s*\()"
    return source.lower().endswith(".asc") or (
        is_cxx and bool(re.search(marks, Path(source).read_bytes()))
    )


def build(
    root: Path,
    sources: Sequence[str],
    *,
    sanitize: bool = False,
    shared: bool = False,
    flags: Sequence[str] = (),
    libraries: Sequence[str] = (),
    soc: str = "",
) -> tuple[Path, str]:
    """Returns the program or shared library, and what the compiler said. `soc` is for kernels."""
    for source in sources:
        if not os.path.isfile(source):
            raise ToolkitError(f"there is no source file {source!r}", "check the path")
    common = ["-g", "-pthread", *_SANITIZE * sanitize, *["-fPIC"] * shared]

    def driver(is_c: bool) -> list[str]:
        variables = ("CC", "CFLAGS") if is_c else ("CXX", "CXXFLAGS")
        return [*compiler(variables[0]), *common, *words_of(variables[1]), *flags]

    kernel_compiler = [str(root / KERNEL_COMPILER), f"--npu-soc={soc}", "--through"]
    compiles = [
        [
            *kernel_compiler * _has_kernels(source),
            *driver(_is_c(source)),
            *words_of("CPPFLAGS"),
            *compile_flags(root, comes_last=True),
            *("-c", "-x", "c" if _is_c(source) else "c++", os.path.abspath(source)),
        ]
        for source in sources
    ]
    linker = [*driver(all(map(_is_c, sources))), *["-shared"] * shared]
    linked = [*words_of("LDFLAGS"), *libraries, *link_flags(root), "-lm", "-ldl"]
    try:
        with builds.build_folder(root.parent, os.getcwd(), compiles, linker, linked) as folder:
            output = folder / (Path(sources[0]).stem + (".so" if shared else ".out"))
            objects = [folder / f"{number}.o" for number in range(len(compiles))]
            said = "".join(map(builds.compile_if_changed, compiles, objects))
            # Linking is quick, and nothing says which libraries the user's flags bring in.
            if words_of("LDFLAGS") or libraries or builds.is_older(output, objects):
                fresh = folder / "linked"
                said += builds.run_tool([*linker, *map(str, objects), "-o", str(fresh), *linked])
                fresh.replace(output)
                builds.prune_builds(root.parent)
    except builds.BuildFailed as failure:
        from aclnn_emu._toolkit.build_errors import explain_failure

        raise explain_failure(root, str(failure)) from None
    return output, said
