"""An operator project's folder, and the library that its op_host compiles to."""

import functools
import json
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from aclnn_emu._ascendc import compiler
from aclnn_emu._ascendc.cores import ARCHITECTURES, USUAL_ARCH
from aclnn_emu._ascendc.source_text import code_of
from aclnn_emu._base import builds
from aclnn_emu._base.cache import cache_folder
from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._base.sources import OP_HOST_SOURCES

_DESCRIBE = """
import ctypes, sys
describe = ctypes.CDLL(sys.argv[1]).aclnn_emu_describe
describe.restype = ctypes.c_char_p
open(sys.argv[2], "wb").write(describe())
"""


class Host(NamedTuple):
    library: Path
    description: dict[str, Any]  # as csrc/ascendc/host/definitions.cpp writes it


def files_for(folder: Path, arch: int, *patterns: str) -> list[Path]:
    """Those for other architectures are left out, if this one has some of its own."""

    def arch_of(path: Path) -> int | None:
        names = set(path.relative_to(folder).parts)
        return next(
            (n for n, each in ARCHITECTURES.items() if names & {*each.folders.split()}), None
        )

    found = {path: arch_of(path) for each in patterns for path in sorted(folder.rglob(each))}
    has_own = arch in found.values()
    kept = [path for path, only in found.items() if only in (None, arch) or not has_own]
    return [path for path in kept if path.is_file() and not path.name.startswith(".")]


def repository_flags(project: Path) -> list[str]:
    """In a repository, an #include may begin with any of the folders above the operator,
    or with the repository's shared headers.
    """
    shared = [each for folder in project.parents[:4] if (each := folder / "common/inc").is_dir()]
    return [f"-idirafter{folder}" for folder in (*project.parents[:3], *shared)]


def _is_interface(path: Path) -> bool:
    code = compiler.read_source(path)
    return path.parent.name == "op_api" or bool(re.search(r"\bl0op\b|\baclOpExecutor\b", code))


def _only_infers(path: Path) -> bool:
    code = code_of(compiler.read_source(path))
    return "IMPL_OP_INFERSHAPE" in code and not re.search(
        r"\bOP_ADD\b|TilingContext|OPTILING", code
    )


def require_generated_interface(project: Path) -> None:
    """Or else a built-in operator of the same name would answer, and the kernel never run."""
    for path in sorted(project.glob("op_*/**/aclnn_*.c*")):
        if name := re.search(r"(aclnn\w+)GetWorkspaceSize", code_of(compiler.read_source(path))):
            raise ToolkitError(
                f"{path} writes {name[1]} by hand with the l0op interface, "
                "which the emulator lacks",
                "move that file away and call the generated interface, which `aclnn-emu ops --ops "
                "PROJECT` lists; or give --ops a stand-in in NumPy",
            )


def _support_objects() -> list[Path]:
    """Our part of every such library."""
    command = [*compiler.driver(), *compiler.header_flags("host.h"), "-c"]
    with builds.build_folder(cache_folder(), "op_host support", command) as folder:
        objects = {
            path: folder / f"{path.stem}.o" for path in sorted(OP_HOST_SOURCES.glob("*.cpp"))
        }
        for source, target in objects.items():
            builds.compile_if_changed([*command, str(source)], target)
    return list(objects.values())


def _describe(project: Path, library: Path, target: Path) -> None:
    try:
        builds.run_tool([sys.executable, "-I", "-S", "-c", _DESCRIBE, str(library), str(target)])
    except builds.BuildFailed as failure:
        problem = f"the op_host of {project} fails while it defines its operators"
        raise ToolkitError(problem, "check the constructor of its OpDef", str(failure)) from None


def _build(project: Path, sources: list[Path]) -> Host:
    folders = [f"-I{project / name}" for name in ("op_host", "op_kernel", "")]
    command = [*compiler.driver(), *compiler.user_flags(), *folders]
    command += [*compiler.header_flags("host.h"), *repository_flags(project), "-c"]
    with builds.build_folder(cache_folder(), command, sources) as folder:
        library, description = folder / "op_host.so", folder / "description.json"
        objects = [folder / f"{number}.o" for number in range(len(sources))]
        for source, target in zip(sources, objects, strict=True):
            builds.compile_if_changed([*command, str(source)], target)
        objects += _support_objects()
        if builds.is_older(description, objects) or not library.exists():
            library.unlink(missing_ok=True)
            description.unlink(missing_ok=True)
            linking = [*compiler.LINKING, "-o", str(library)]
            builds.run_tool([*compiler.driver(), *map(str, objects), *linking])
            _describe(project, library, description)
        return Host(library, json.loads(description.read_text("utf-8", "replace")))


def build_host(project: Path, arch: int = USUAL_ARCH) -> Host:
    for name in ("op_host", "op_kernel"):
        if not (project / name).is_dir():
            fix = "name the folder that holds op_host and op_kernel"
            raise ToolkitError(f"{project} is no operator project: it has no {name}", fix)
    found = files_for(project / "op_host", arch, "*.cpp", "*.cc")
    sources = [path for path in found if not (_is_interface(path) or _only_infers(path))]
    try:
        host = _build(project, sources)
    except builds.BuildFailed as failure:
        raise compiler.explained(f"the op_host of {project}", str(failure)) from None
    if not host.description["operators"]:
        fix = "derive a class from OpDef there, and register it with OP_ADD"
        raise ToolkitError(f"{project / 'op_host'} defines no operator", fix)
    return host


# A process keeps the code that it has loaded, whatever becomes of the sources.
loaded_host = functools.cache(build_host)


def interface_text(project: Path) -> str:
    """Changes if the project's prototypes may have, so that a toolkit root is then made anew."""
    require_generated_interface(project)
    return json.dumps(build_host(project).description["operators"])
