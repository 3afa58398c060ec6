"""The names that users rely on, found as a user would find them.

`python -m support.surface`, from tests/, prints them in the form of tests/snapshots/surface.txt.
"""

import inspect
import json
import re
import sys
import tempfile
from pathlib import Path

import aclnn_emu
from aclnn_emu import custom
from support.programs import REPOSITORY, cli, execute

_PYACL = """
import acl
for module in (acl, acl.rt, acl.util):
    for name, member in vars(module).items():
        if name[0] != "_" and callable(member):
            print(f"{module.__name__}.{name}")
"""
_FIXTURES = """
import json, support.surface
def test(aclnn, aclnn_machine):
    program = aclnn.build({sample!r})
    objects = {{"aclnn": aclnn, "program": program, "run": program.run()}}
    print("ENTRIES", json.dumps(support.surface.members_of(objects)))
"""


def _signature(name, function):
    """A new optional parameter at the end adds an entry, and changes none."""
    required = []
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name == "self":
            continue
        place = f"at {position}" if each.kind <= each.VAR_POSITIONAL else "by name"
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"python {name}({each.kind.description})", place
            continue
        has_default = each.default is not each.empty
        default = f", default {each.default!r}" if has_default else ""
        yield f"python {name}({each.name})", place + re.sub(r" at 0x\w+", "", default)
        required += [] if has_default else [each.name]
    yield f"python {name}", f"requires ({', '.join(required)})"


def _members(name, kind):
    for member in {*dir(kind), *getattr(kind, "__annotations__", ())}:
        value = inspect.getattr_static(kind, member, None)
        is_own = inspect.isfunction(value) and value.__module__.startswith("aclnn_emu")
        is_inherited = any(hasattr(base, member) for base in (tuple, Exception))
        is_protocol = member in ("__enter__", "__exit__", "__call__", "__getitem__", "__array__")
        if is_own and (member[0] != "_" or is_protocol):
            yield from _signature(f"{name}.{member}", value)
        elif member[0] != "_" and not (is_inherited and callable(value)):
            yield f"python {name}.{member}", "attribute"


def members_of(objects):
    return dict(pair for name, each in objects.items() for pair in _members(name, type(each)))


def _python():
    for name in vars(aclnn_emu.AclError("aclInit", 1, "")):
        yield f"python aclnn_emu.AclError.{name}", "attribute"
    for module in (aclnn_emu, custom):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if module is custom or name == "Machine":
                yield from _signature(full, value)
            else:
                yield f"python {full}", "class"
            if module is aclnn_emu:
                yield from _members(full, value)


def _pytest():
    with tempfile.TemporaryDirectory() as folder:
        sample = str(REPOSITORY / "samples" / "uniform.cpp")
        Path(folder, "test_surface.py").write_text(_FIXTURES.format(sample=sample))
        env = {"PYTHONPATH": str(REPOSITORY / "tests"), "COLUMNS": "200"}

        def pytest(*words):
            return execute([sys.executable, "-m", "pytest", *words], cwd=folder, env=env).stdout

        text = pytest("-s")
        assert "1 passed" in text, text
        yield from (("pytest fixture " + each, "present") for each in ("aclnn", "aclnn_machine"))
        yield from json.loads(re.search("ENTRIES (.*)", text)[1]).items()
        for option in re.findall(r"--aclnn-[\w-]+", pytest("--help")):
            yield f"pytest option {option}", "present"
        for marker in re.findall(r"mark\.(aclnn\w*)", pytest("--markers")):
            yield f"pytest marker {marker}", "present"


def _command_line():
    def help_of(*words):
        return cli(*words, "--help", env={"COLUMNS": "500"}).stdout

    for command in ["", *re.findall(r"(?m)^    (\w+)  ", help_of())]:
        text, name = help_of(*command.split()), f"command aclnn-emu {command}".strip()
        yield name
        for line in re.findall(r"(?m)^  (-.*?)(?:  |$)", text):
            yield from (f"{name} {flag}" for flag in re.findall(r"(?<!\S)-[\w-]+", line))
        yield from (f"variable {each}" for each in re.findall(r"ACLNN_EMU_\w+", text))
    refusal = cli("run", "--checks", "?", "program").stderr
    yield from (f"rule {each}" for each in re.findall(r"(?<= )[a-z]+\.[a-z-]+(?=,|\s)", refusal))


_PARTS_OF_HEADERS = {"rt", "aclnn_emu_graph", "aclnn_emu_ascendc"}


def _toolkit(root):
    for folder in ("include", "lib64", "opp/built-in/op_proto/inc"):
        for path in (root / folder).rglob("*.*"):
            if not _PARTS_OF_HEADERS & set(path.relative_to(root).parent.parts):
                yield f"file {path.relative_to(root)}"
    for line in execute(
        ["nm", "-D", "--defined-only", root / "lib64" / "libascendcl.so"]
    ).stdout.splitlines():
        if not line.split()[-1].startswith("_"):
            yield f"symbol {line.split()[-1]}"
    env = {"PYTHONPATH": str(root / "python" / "site-packages")}
    yield from (
        f"python {each}" for each in execute([sys.executable, "-c", _PYACL], env=env).stdout.split()
    )


def entries():
    names = [*_command_line(), *_toolkit(Path(cli("config", "--root").stdout.strip()))]
    return dict.fromkeys(names, "present") | dict(_python()) | dict(_pytest())


if __name__ == "__main__":
    for key, value in sorted(entries().items()):
        print(f"{key} = {value}")
