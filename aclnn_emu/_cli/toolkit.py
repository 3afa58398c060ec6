"""The commands that print where the toolkit is, or lay out another."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from aclnn_emu._base.settings import SettingError
from aclnn_emu._toolkit.root import compile_flags, link_flags, shell_lines, toolkit_root


def config(options: Namespace) -> int:
    if not (options.root or options.cflags or options.libs):
        raise SettingError("config needs --root, --cflags or --libs")
    root = toolkit_root()
    if options.root:
        print(root)
    if options.cflags or options.libs:
        print(*compile_flags(root) * options.cflags, *link_flags(root) * options.libs)
    return 0


def env(options: Namespace) -> int:
    print(shell_lines(toolkit_root()), end="")
    return 0


def install(options: Namespace) -> int:
    from aclnn_emu._toolkit import installation  # loads NumPy

    if not options.prefix:
        raise SettingError("PREFIX is empty")
    root = installation.install(Path(os.path.abspath(os.path.expanduser(options.prefix))))
    print(f"Installed. To use it: . {shlex.quote(str(root / 'set_env.sh'))}")
    return 0
