"""The toolkit root of this installation: where it is, and whether it is up to date."""

import fcntl
import os
import shlex
import sys
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from aclnn_emu._base.cache import cache_folder
from aclnn_emu._base.problems import ToolkitError, broken_installation
from aclnn_emu._base.prototypes import use_root
from aclnn_emu._base.pytorch import DEFAULT_VARIABLES
from aclnn_emu._base.settings import user_operator_files
from aclnn_emu._base.sources import INCLUDE, LIBRARY_SOURCES, PACKAGE
from aclnn_emu._toolkit.contents import missing_from

STAMP = ".stamp"
_USER_SOURCES = ".user-sources"  # the files of --ops, with the modules that they import
# The packages that a root derives from.
_GENERATING = ("_toolkit", "_capi", "_ops", "_ascendc", "_nn", "_graph", "_base")
LIBRARY = "libaclnn_emu.so"
KERNEL_COMPILER = "bin/bisheng"
ROOT_VARIABLES = (
    "ASCEND_HOME_PATH",
    "ASCEND_TOOLKIT_HOME",
    "ASCEND_AICPU_PATH",
    # The vendor's script leaves these two unset, and its samples then assume /usr/local/Ascend.
    "ASCEND_CUSTOM_PATH",
    "ASCEND_INSTALL_PATH",
)
FOLDER_VARIABLES = {"ASCEND_OPP_PATH": "opp", "TOOLCHAIN_HOME": "toolkit"}
CUSTOM_PACKAGE = "opp/vendors/customize"
PROTO_FOLDER = "opp/built-in/op_proto/inc"
SEARCH_PATHS = {
    "LD_LIBRARY_PATH": "lib64",
    "ASCEND_CUSTOM_OPP_PATH": CUSTOM_PACKAGE,
    "PATH": "bin",
    "PYTHONPATH": "python/site-packages",
    "CMAKE_PREFIX_PATH": "lib64/cmake",
    "PKG_CONFIG_PATH": "lib64/pkgconfig",
}


def _files(folder: str) -> Iterator[str]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.is_dir():
            status = entry.stat()
            yield f"{entry.path} {status.st_size} {status.st_mtime_ns}"
        elif entry.name != "__pycache__":
            yield from _files(entry.path)


def _checksum(path: str) -> str:
    if os.path.isdir(path):
        from aclnn_emu._ascendc.projects import interface_text

        return str(zlib.crc32(interface_text(Path(path)).encode()))
    return str(zlib.crc32(Path(path).read_bytes())) if os.path.isfile(path) else "gone"


def _fingerprint() -> str:
    folders = [INCLUDE, LIBRARY_SOURCES, *(PACKAGE / name for name in _GENERATING)]
    files = [line for folder in folders for line in _files(str(folder))]
    return ascii([sys.version, os.path.realpath(sys.executable), *files])


def _user_fingerprint(root: Path) -> str:
    listed = root / _USER_SOURCES
    paths = os.fsdecode(listed.read_bytes()).split("\0") if listed.exists() else []
    return " ".join(map(_checksum, paths))


def _lay_out(root: Path, user_files: tuple[str, ...]) -> None:
    try:
        from aclnn_emu._ops.user import user_sources  # loads NumPy
        from aclnn_emu._toolkit.layout import lay_out
    except ImportError as error:
        raise broken_installation(error) from None
    for path in user_files:
        _checksum(path)  # a project that we cannot serve is refused first
    lay_out(root, user_files)
    if user_files:
        (root / _USER_SOURCES).write_bytes(os.fsencode("\0".join(user_sources(user_files))))


def root_path(variables: Mapping[str, str] = os.environ) -> Path:
    """Each set of files with the user's own operators has a root of its own."""
    user_files = user_operator_files(variables)
    installation = os.fsencode(
        " ".join([sys.prefix, str(PACKAGE), os.uname().machine, *user_files])
    )
    return cache_folder() / f"toolkit-{zlib.crc32(installation):08x}"


def toolkit_root(variables: Mapping[str, str] = os.environ) -> Path:
    """Lays it out on first use, after an upgrade and when it has lost a file, in the same place."""
    user_files, root = user_operator_files(variables), root_path(variables)
    fingerprint = _fingerprint()

    def is_current() -> bool:
        stamp, wanted = root / STAMP, fingerprint + _user_fingerprint(root)
        return stamp.exists() and stamp.read_text() == wanted and not missing_from(root)

    try:
        if not is_current():
            with open(f"{root}.lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not is_current():
                    _lay_out(root, user_files)
                    (root / STAMP).write_text(fingerprint + _user_fingerprint(root))
    except OSError as error:
        fix = "make room there, or set XDG_CACHE_HOME to another folder"
        raise ToolkitError(f"cannot lay out the toolkit in {root}: {error}", fix) from None
    use_root(root)
    return root


def compile_flags(root: Path, *, comes_last: bool = False) -> list[str]:
    """Graph mode has headers such as types.h, which must not hide a program's own."""
    graph_flag = "-I" if comes_last else "-idirafter"
    return [
        *(f"-I{root}/include{folder}" for folder in ("", "/aclnn", "/aclnnop")),
        *(f"{graph_flag}{root}/{each}" for each in ("include/graph", "include/ge", PROTO_FOLDER)),
    ]


def link_flags(root: Path) -> list[str]:
    return [f"-L{root}/lib64", "-lopapi", "-lnnopbase", "-lascendcl"]


def _fixed_variables(root: Path) -> dict[str, str]:
    folders = {name: f"{root}/{folder}" for name, folder in FOLDER_VARIABLES.items()}
    return dict.fromkeys(ROOT_VARIABLES, str(root)) | folders


def environment(root: Path) -> dict[str, str]:
    """This process's variables, as set_env.sh would leave them."""
    variables = dict(os.environ) | _fixed_variables(root)
    variables |= {name: variables.get(name) or value for name, value in DEFAULT_VARIABLES.items()}
    for name, folder in SEARCH_PATHS.items():
        variables[name] = os.pathsep.join(filter(None, [f"{root}/{folder}", variables.get(name)]))
    return variables


def shell_lines(root: Path) -> str:
    lines = [
        f"export {name}={shlex.quote(value)}" for name, value in _fixed_variables(root).items()
    ]
    lines += [
        f'export {name}={shlex.quote(f"{root}/{folder}")}"${{{name}:+:${name}}}"'
        for name, folder in SEARCH_PATHS.items()
    ]
    lines += [f'export {name}="${{{name}:-{value}}}"' for name, value in DEFAULT_VARIABLES.items()]
    return "\n".join(lines) + "\n"
