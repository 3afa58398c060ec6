"""Parses the command line. Only the commands that need NumPy load it."""

import argparse
import importlib
import os
import sys
from typing import Any, NoReturn

from aclnn_emu._base.problems import ToolkitError, broken_installation
from aclnn_emu._base.settings import ALL_SETTINGS, Setting, SettingError, Settings
from aclnn_emu._toolkit.programs import is_source

BAD_USAGE, CANNOT_START, INTERRUPTED = 2, 125, 130
_COMPILER_FLAGS = {
    "-I": ("DIR", "look for headers there"),
    "-D": ("MACRO", "define it, or with MACRO=VALUE give it a value"),
    "-L": ("DIR", "look for libraries there, also when the program runs"),
    "-l": ("LIB", "link with that library"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_USAGE, f"aclnn-emu: error: {message}\n  fix: see `{self.prog} --help`\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *unused: object) -> None:
        from importlib.metadata import version

        print("aclnn-emu", version("aclnn-emu"))
        parser.exit()


class _Listed(argparse.Action):
    """A repeated flag adds to its list."""

    def __call__(self, parser: object, options: object, value: object, flag: object = None) -> None:
        earlier = getattr(options, self.dest)
        setattr(options, self.dest, f"{earlier},{value}" if earlier else value)


def _add_setting(command: _Parser, setting: Setting[Any]) -> None:
    if setting.is_switch:
        about = f"{setting.about.removeprefix('whether to ')} ({setting.variable}=1)"
        command.add_argument(setting.flag, action="store_const", const="1", help=about)
        return
    default = f"; default {setting.default}" if setting.default else ""
    command.add_argument(
        setting.flag,
        action=_Listed if setting in (Settings.ops, Settings.fault) else "store",
        metavar=setting.metavar,
        help=f"{setting.about} ({setting.variable}{default})",
    )


def _parser() -> argparse.ArgumentParser:
    about = "Runs AscendCL and aclnn host programs on the CPU, and reports their mistakes."
    parser = _Parser(prog="aclnn-emu", description=about, allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, about: str, usage: str | None = None) -> _Parser:
        added = commands.add_parser(
            name, help=about, description=about, usage=usage, allow_abbrev=False
        )
        added.set_defaults(handler=(module, name))
        return added

    usage = "aclnn-emu run [settings] SOURCE... | PROGRAM [-- ARGS]"
    run = command("run", "run", "compile sources if given, and run the program", usage)
    run.add_argument("targets", nargs="*", metavar="SOURCE... | PROGRAM")
    for flag, (metavar, about) in _COMPILER_FLAGS.items():
        run.add_argument(flag, action="append", default=[], metavar=metavar, help=about)
    run.add_argument("--sanitize", action="store_true", help="build with ASan and UBSan")
    run.add_argument(
        "--fault-sweep",
        action="store_true",
        help="fail each call in turn, and list the error paths that go wrong",
    )
    run.add_argument(
        "--sweep-only",
        action=_Listed,
        metavar="LIST",
        help="the functions that the sweep fails, such as aclrtMalloc,aclnn*,device",
    )
    run.add_argument("--sweep-jobs", metavar="N", help="runs of the sweep at a time; default 1")
    for setting in ALL_SETTINGS:
        _add_setting(run, setting)

    config = command("config", "toolkit", "print the toolkit root, or flags for a build")
    config.add_argument("--root", action="store_true", help="the folder that stands in for CANN")
    config.add_argument("--cflags", action="store_true", help="flags for the compiler")
    config.add_argument("--libs", action="store_true", help="flags for the linker")
    env = command("env", "toolkit", "print the shell lines of the toolkit's set_env.sh")
    install = command("install", "toolkit", "lay out a tree shaped like /usr/local/Ascend")
    install.add_argument("prefix", metavar="PREFIX")
    ops = command("ops", "reference", "list the operators")
    ops.add_argument("pattern", nargs="?", default="", help="part of a name; * and ? work too")
    ops.add_argument("--json", action="store_true", help="print a list of objects")
    explain = command("explain", "reference", "say what a rule, status or operator means")
    explain.add_argument("topic", metavar="RULE | STATUS | OPERATOR")
    for each in (config, env, install, ops, explain):
        _add_setting(each, Settings.ops)
    view = command("view", "view", "draw a trace as one HTML page")
    view.add_argument("trace", metavar="TRACE", help="a file that `run --trace` wrote")
    view.add_argument("-o", "--output", metavar="FILE", help="the page; by default TRACE as .html")
    report = command("report", "report", "sum up report files, or convert them for CI")
    report.add_argument("files", nargs="+", metavar="FILE", help="files that `run --report` wrote")
    report.add_argument(
        "--format",
        type=str.lower,
        choices=("summary", "sarif", "junit", "suppressions"),
        default="summary",
        help="what to print; default summary",
    )
    command("doctor", "doctor", "check the compilers, libpython and the toolkit")
    return parser


def _parse(words: list[str]) -> argparse.Namespace:
    """Settings may stand anywhere before the program's arguments.

    Those follow `--`, or begin at the first option after a program's name that is not ours.
    """
    parser = _parser()
    if words[:1] != ["run"]:
        return parser.parse_args(words)
    end = next((at for at in range(1, len(words)) if _is_foreign(parser, words, at)), len(words))
    options, others = parser.parse_known_args(_join_negative_lists(words[:end]))
    options.targets += others
    options.arguments = words[end:]
    if options.arguments[:1] == ["--"]:
        del options.arguments[0]
    elif options.arguments and (not options.targets or is_source(options.targets[0])):
        raise SettingError(
            f"{words[end]} is no setting\n"
            "  fix: see `aclnn-emu run --help`; the program's own options go after --"
        )
    return options


def _is_foreign(parser: argparse.ArgumentParser, words: list[str], at: int) -> bool:
    word = words[at]
    if word == "--":
        return True
    if word[:2] in _COMPILER_FLAGS:  # ours unless it follows a program, as in `run pytest -l`
        options, others = parser.parse_known_args(_join_negative_lists(words[:at]))
        return not all(map(is_source, (options.targets + others)[:1]))
    is_option = word.startswith("-") and words[at - 1] != "--checks"
    return is_option and word in parser.parse_known_args(["run", word, "VALUE"])[1]


def _join_negative_lists(words: list[str]) -> list[str]:
    """argparse would take the value in `--checks -handle.leak` for an option."""
    joined: list[str] = []
    for word in words:
        if joined[-1:] == ["--checks"] and not word.startswith("--"):
            joined[-1] += "=" + word
        else:
            joined.append(word)
    return joined


def main() -> int:
    try:
        options = _parse(sys.argv[1:])
        if files := getattr(options, "ops", None):  # they select the toolkit root
            os.environ[Settings.ops.variable] = Settings.ops.checked(files, Settings.ops.flag)
        module, name = options.handler
        status: int = getattr(importlib.import_module(f"aclnn_emu._cli.{module}"), name)(options)
        sys.stdout.flush()
    except SettingError as error:
        print(f"aclnn-emu: error: {error}", file=sys.stderr)
        return BAD_USAGE
    except ToolkitError as error:
        print(f"{error.compiler_output}aclnn-emu: error: {error}", file=sys.stderr)
        return CANNOT_START
    except ImportError as error:
        print(f"aclnn-emu: error: {broken_installation(error)}", file=sys.stderr)
        return CANNOT_START
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has enough
        return 0
    except OSError as error:
        print(f"aclnn-emu: error: {error}", file=sys.stderr)
        return CANNOT_START
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
