"""Lays out a toolkit root as builds for hardware expect to find one."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from aclnn_emu._ascendc.spellings import root_headers
from aclnn_emu._base import pytorch, shim
from aclnn_emu._base.compilers import compiler, usual_compiler
from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._base.prototypes import PARSED_HEADERS, parse_headers, use_root
from aclnn_emu._base.sources import INCLUDE, LIBRARY_SOURCES, PACKAGE, ROOT_FILES
from aclnn_emu._nn.operators import Operator
from aclnn_emu._ops import all_operators
from aclnn_emu._toolkit import generate, interpreter
from aclnn_emu._toolkit.contents import record_contents
from aclnn_emu._toolkit.graph_headers import graph_headers
from aclnn_emu._toolkit.root import CUSTOM_PACKAGE, KERNEL_COMPILER, LIBRARY, shell_lines

# All are links to one library, so they share one state and each has every symbol.
LIBRARY_NAMES = (
    "ascendcl acl_rt acl_rt_impl runtime nnopbase acl_op_compiler opapi opapi_math opapi_nn "
    "opapi_cv opapi_transformer aclnn_math aclnn_ops_infer aclnn_ops_train aclnn_rand aclnn_fft "
    "aclnn_sparse ge_runner ge_compiler graph graph_base hccl hcomm acl_tdt_channel cust_opapi "
    "ms_tools_ext msprofiler profapi ascend_dump c_sec ascend_hal tiling_api register platform"
)
CANN_VERSION = "9.1.0"
_PACKAGES = dict.fromkeys(
    ["runtime", "ops_math", "ops_nn", "ops_cv", "ops_transformer", "ops_legacy"], CANN_VERSION
) | {"opbase": "9.0.0"}
_FOLDERS = "bin lib64/cmake devlib opp/lib64 toolkit compiler python/site-packages"


def lay_out(root: Path, user_files: tuple[str, ...]) -> None:
    """Builds beside the root and moves each file in, so that running programs are undisturbed."""
    operators = list(all_operators(user_files).values())
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        staged = Path(scratch, "root")
        _write(staged / PARSED_HEADERS, _parsed_headers())
        use_root(staged)
        _write_headers(staged / "include", operators)
        for name, text in graph_headers().items():
            _write(staged / name, text)
        _write_files(staged, root)
        _write_kernel_tools(staged, root)
        _build_library(staged, root, Path(scratch), operators)
        _build_empty_library(staged / "lib64" / pytorch.CHUNK_SWITCH, Path(scratch))
        _make_links(staged)
        record_contents(staged)
        _move_into(staged, root)


def _compiler() -> list[str]:
    return usual_compiler("CC") or compiler("CC")  # CC may be meant for another target


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def _parsed_headers() -> str:
    try:
        return json.dumps(parse_headers(_compiler()))
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace")[-2000:]
        problem = f"{error.cmd[0]} cannot read the toolkit's headers:\n{said}"
        raise ToolkitError(problem.strip(), "repair or reinstall that compiler") from None


def _write_headers(include: Path, operators: list[Operator]) -> None:
    shutil.copytree(INCLUDE, include, copy_function=shutil.copyfile)
    for name, text in generate.operator_headers(operators).items():
        path = include / "aclnnop" / name  # a hand-written one adds single-phase functions
        _write(path, (path.read_text("utf-8") if path.exists() else "") + text)
    for name, text in generate.package_headers(operators).items():
        _write(include / "aclnnop" / name, text)


def _write_files(staged: Path, root: Path) -> None:
    for folder in _FOLDERS.split():
        (staged / folder).mkdir(parents=True)
    import_paths = ", ".join(map(ascii, interpreter.import_paths()))
    for path in ROOT_FILES.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            text = path.read_text("utf-8").replace("@ROOT@", str(root))
            text = text.replace('"@IMPORT_PATHS@"', import_paths)
            _write(staged / path.relative_to(ROOT_FILES), text)
    _write(staged / "set_env.sh", shell_lines(root))
    for package, version in _PACKAGES.items():
        _write(staged / "share/info" / package / "version.info", f"Version={version}\n")
    _write(staged / _platform() / "ascend_toolkit_install.info", f"version={CANN_VERSION}\n")


def _write_kernel_tools(staged: Path, root: Path) -> None:
    for name, text in root_headers().items():
        _write(staged / name, text)
    module = "aclnn_emu._ascendc.kernel_compiler"
    command = shlex.join([sys.executable, "-P", "-m", module, str(root)])
    path = shlex.quote(str(PACKAGE.parent))
    _write(staged / KERNEL_COMPILER, f'#!/bin/sh\nPYTHONPATH={path} exec {command} "$@"\n')
    (staged / KERNEL_COMPILER).chmod(0o755)


def _platform() -> str:
    return f"{os.uname().machine}-linux"


def _make_links(staged: Path) -> None:
    links = {f"lib64/lib{name}.so": LIBRARY for name in LIBRARY_NAMES.split()}
    links |= {
        f"{_platform()}/{name}": f"../{name}"
        for name in ("bin", "include", "lib64", "devlib", "tikcpp")
    }
    links |= {"bin/setenv.bash": "../set_env.sh", "runtime/include": "../include"}
    links |= {
        "runtime/lib64": "../lib64",
        "runtime/version.info": "../share/info/runtime/version.info",
    }
    links |= {
        f"include/external/{name}": f"../{name}" for name in ("graph", "ge", "aclnn_emu_graph")
    }
    links["opp/built-in/op_graph/inc"] = "../op_proto/inc"
    links[f"{CUSTOM_PACKAGE}/op_api/lib"] = "../../../../lib64"
    links[f"{CUSTOM_PACKAGE}/op_api/include"] = "../../../../include/aclnnop"
    for name in LIBRARY_NAMES.split():  # where builds look for libraries that are only linked
        links[f"lib64/stub/lib{name}.so"] = f"../{LIBRARY}"
        links[f"devlib/lib{name}.so"] = f"../lib64/{LIBRARY}"
    links[f"devlib/linux/{os.uname().machine}"] = "../../lib64"
    for header in os.listdir(staged / "include/aclnnop"):
        links[f"include/aclnnop/level2/{header}"] = f"../{header}"
    for name, target in links.items():
        (staged / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).symlink_to(target)


def _build_library(staged: Path, root: Path, scratch: Path, operators: list[Operator]) -> None:
    fields = {
        "root": str(root),
        "python": sys.executable,
        "python_version": "{}.{}.".format(*sys.version_info),
        "libpython": interpreter.libpython(),
        "shim": shim.__file__,
    }
    source = scratch / "stubs.c"
    stubs = generate.stubs(operators)
    _write(source, stubs + generate.installation(fields, interpreter.import_paths()))
    # Programs record this name. As an absolute path, it needs no rpath and no LD_LIBRARY_PATH.
    name = root / "lib64" / LIBRARY
    if sys.platform == "darwin":
        linking = ["-dynamiclib", "-install_name", str(name)]
    else:
        linking = ["-shared", "-Xlinker", f"-soname={name}", "-Wl,-z,nodelete", "-ldl"]
    command = [
        *_compiler(),
        *("-std=gnu11", "-fPIC", "-fvisibility=hidden", "-pthread", "-Wall", "-Wextra"),
        *(["-Werror"] if os.environ.get("_ACLNN_EMU_STRICT") else []),
        *(f"-I{folder}" for folder in (staged / "include", LIBRARY_SOURCES)),
        *(str(path) for path in (source, *sorted(LIBRARY_SOURCES.glob("*.c")))),
        *("-o", str(staged / "lib64" / LIBRARY), *linking),
    ]
    _build(command)


def _build_empty_library(path: Path, scratch: Path) -> None:
    source = scratch / "empty.c"
    _write(source, "typedef int nothing;\n")
    _build([*_compiler(), "-shared", "-fPIC", str(source), "-o", str(path)])


def _build(command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        problem = f"{command[0]} cannot build the toolkit's library:\n{result.stderr[-2000:]}"
        raise ToolkitError(problem.strip(), "install the C library's headers, such as libc6-dev")


def _move_into(staged: Path, root: Path) -> None:
    root.mkdir(exist_ok=True)
    for name in os.listdir(staged):
        source, target = staged / name, root / name
        if source.is_dir() and not source.is_symlink():
            _move_into(source, target)
        elif not _is_unchanged(source, target):  # an untouched header spares users a rebuild
            source.replace(target)


def _is_unchanged(source: Path, target: Path) -> bool:
    is_file = not source.is_symlink() and target.is_file()
    return is_file and source.read_bytes() == target.read_bytes()
