"""Reads and runs the tables in tests/errors, whose form tests/errors/README.md gives.

`python -m support.error_cases`, from tests/, runs them all and lists each `raise` of the operator
families that no case reaches.
"""

import ast
import ctypes
import functools
import itertools
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

import aclnn_emu
from support.headers import operator_parameters
from support.library import Acl
from support.programs import REPOSITORY
from support.ranks import name_pair

TABLES = sorted((REPOSITORY / "tests" / "errors").glob("*.txt"))
FAMILIES = Path(aclnn_emu.__file__).parent / "_ops"
NO_WORK = "no work"
SINGLE_USE, REPEATS = "cannot repeat", "repeats"
IN_PHASE_2 = 561000


def _codes(enum):
    text = (REPOSITORY / "include" / "acl" / "acl_base_rt.h").read_text()
    body = re.search(r"\{([^}]*)\}\s*" + enum, text)[1]
    pairs = re.findall(r"ACL_(?:DT_|FORMAT_)?(\w+) = (-?\d+)", body)
    return {name: int(code) for name, code in pairs}


DTYPES, FORMATS = _codes("aclDataType"), _codes("aclFormat")
_NUMPY = {"FLOAT": np.float32, "BF16": ml_dtypes.bfloat16, "COMPLEX32": np.uint32}
_ARRAYS = {"Int": ctypes.c_int64, "Float": ctypes.c_float, "Bool": ctypes.c_bool}
_TENSOR = re.compile(
    r"(?P<dtype>\w+)?(?P<shape>\[.*?\])?(@(?P<format>\w+))?(/strides(?P<strides>\[.*?\]))?"
    r"(/offset(?P<offset>\d+))?(/storage(?P<storage>\[.*?\]))?(\{(?P<values>.*)\})?"
)


class Case(NamedTuple):
    place: str
    operator: str
    soc: str
    arguments: dict
    status: int = 0
    words: str = ""


@functools.cache
def _parts(tensor):
    return {key: part for key, part in _TENSOR.fullmatch(tensor).groupdict().items() if part}


def _members(text):
    members = [each.partition("*") for each in text[1:-1].split(";") if each]
    return [member for member, _, count in members for _ in range(int(count or 1))]


def _parsed(c_type, text, old=None):
    """A tensor becomes its parts, which complete those of the tensor that it replaces."""
    if text == "null":
        return None
    if "aclTensorList" in c_type:
        if text[0] != "(":
            return [each | _parts(text) for each in old]
        olds = itertools.chain(old or [], itertools.repeat({}))
        return [next(olds) | _parts(each) for each in _members(text)]
    return (old or {}) | _parts(text) if "aclTensor" in c_type else text


def changed(case, settings):
    """The case with these (name, text) pairs applied."""
    parameters, arguments, soc = (
        operator_parameters()[case.operator],
        dict(case.arguments),
        case.soc,
    )
    for name, text in settings:
        if name == "soc":
            soc = text
        else:
            assert name in parameters, f"{case.place}: {case.operator} has no parameter {name}"
            arguments[name] = _parsed(parameters[name], text, arguments.get(name))
    return case._replace(soc=soc, arguments=arguments)


def _alternatives(words):
    """Yields what `$` stands for, and the settings, for each name in an `a|b=value`."""
    pairs = [word.split("=", 1) for word in words]
    for chosen in itertools.product(*(names.split("|") for names, _ in pairs)):
        both = list(zip(chosen, pairs, strict=True))
        varied = next((name for name, (names, _) in both if "|" in names), "")
        yield varied, [(each, text) for name, (_, text) in both for each in name.split(",")]


def read(table):
    """Yields each valid call, and then its changes."""
    valid = []
    for number, line in enumerate(table.read_text().splitlines(), 1):
        place = f"{table.name}:{number}"
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not line.startswith(" "):
            names = [word for word in line.split() if "=" not in word]
            ((_, settings),) = _alternatives(line.split()[len(names) :])
            valid = [changed(Case(place, name, "A2", {}), settings) for name in names]
            yield from valid
            continue
        change, outcome = line.split(" -> ", 1)
        status, _, words = outcome.partition(" ")
        assert words or status == "0", f"{place}: give a few words of the message"
        for call, (varied, settings) in itertools.product(valid, _alternatives(change.split())):
            wanted = words.replace("$", varied)
            call = call._replace(place=place, status=int(status), words=wanted)
            yield changed(call, settings)


def _number(text):
    for kind in (int, float, complex):
        try:
            return kind(text)
        except ValueError:
            pass
    return {"true": True, "false": False}[text]


def _numbers(text):
    return [_number(each) for each in text.strip("[]").split(",") if each]


def _array(dtype, values):
    return np.array(values).astype(_NUMPY.get(dtype) or getattr(np, dtype.lower(), np.uint8))


def _has_values(case):
    members = (each if isinstance(each, list) else [each] for each in case.arguments.values())
    return any(isinstance(each, dict) and "values" in each for each in itertools.chain(*members))


class Caller:
    """Makes the calls of cases on one product."""

    def __init__(self, soc):
        self.soc = soc
        self._start()

    def _start(self):
        self.acl = Acl(soc=self.soc, checks="none", devices=2)
        name_pair(self.acl)
        self._tensors = {}  # making descriptors would take most of the time

    def attempt(self, case):
        """Returns the status, and the message or NO_WORK. A call that gives values is also run."""
        acl, runs = self.acl, _has_values(case)
        arguments = [
            self._argument(c_type, case.arguments.get(name), runs)
            for name, c_type in operator_parameters()[case.operator].items()
        ]
        status, size, executor = acl.prepare(case.operator, *arguments)
        if not status:
            self._tensors.clear()  # a success may have changed them
        if not status and case.words.startswith((SINGLE_USE, REPEATS)):
            is_refused = acl.aclSetAclOpExecutorRepeatable(executor)
            return 0, os.fsdecode(acl.aclGetRecentErrMsg()) if is_refused else REPEATS
        if not status and (runs or case.status == IN_PHASE_2):
            status = getattr(acl, case.operator)(size and acl.malloc(size), size, executor, None)
            status = status or acl.aclrtSynchronizeStream(None)
        message = os.fsdecode(acl.aclGetRecentErrMsg() or b"") if status else ""
        if runs:
            self._start()  # a fault stays with its device
        title_end = "Graph_Error: " if status == -1 else "): "
        return status, message.partition(title_end)[2].strip() if status or size else NO_WORK

    def _argument(self, c_type, value, runs):
        if value is None:
            return None if "*" in c_type else 0
        if "aclTensorList" in c_type:
            return self.acl.tensor_list([self._tensor(each, runs) for each in value])
        if "aclTensor" in c_type:
            return self._tensor(value, runs)
        if "aclScalarList" in c_type:
            members = [self._scalar(each) for each in _members(value)]
            handles = (ctypes.c_void_p * len(members))(*members)
            return self.acl.aclCreateScalarList(handles, len(members))
        if "aclScalar" in c_type:
            return self._scalar(value)
        if array := re.search(r"acl(\w+)Array", c_type):
            values = _numbers(value)
            create = getattr(self.acl, f"aclCreate{array[1]}Array")
            return create((_ARRAYS[array[1]] * len(values))(*values), len(values))
        if "char" in c_type:
            return value.strip('"').encode()
        return DTYPES[value] if "aclDataType" in c_type else _number(value)

    def _tensor(self, parts, with_data):
        key = tuple(parts.items())
        if key in self._tensors and not with_data:
            return self._tensors[key]
        shape, strides, storage = (
            _numbers(parts[each]) if each in parts else None
            for each in ("shape", "strides", "storage")
        )
        address = None
        if with_data:
            values = _array(parts["dtype"], _numbers(parts.get("values", "0")))
            address = self._upload(np.resize(values, storage or shape))
        layout = strides, int(parts.get("offset", 0)), storage, FORMATS[parts.get("format", "ND")]
        self._tensors[key] = self.acl.describe(address, shape, DTYPES[parts["dtype"]], *layout)
        return self._tensors[key]

    def _upload(self, array):
        return self.acl.upload(array)

    def _scalar(self, text):
        dtype, value = text.split(":")
        data = _array(dtype, _number(value))
        return self.acl.aclCreateScalar(data.ctypes.data, DTYPES[dtype])


def mismatches(cases):
    """Yields a line for each case that has another outcome than its table says."""
    for soc, group in itertools.groupby(sorted(cases, key=lambda c: c.soc), lambda c: c.soc):
        caller = Caller(soc)
        for case in group:
            status, message = caller.attempt(case)
            if status != case.status or case.words not in message:
                wanted = f"{case.status} {case.words}".strip()
                yield f"{case.place}: {case.operator}: expected {wanted}; got {status} {message}"


def raise_sites():
    """Each as (file, line), less those of abstract methods."""
    return {
        (str(path), node.lineno)
        for path in FAMILIES.rglob("*.py")
        if path != FAMILIES / "__init__.py"  # the loader
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Raise) and "NotImplementedError" not in ast.unparse(node)
    }


def unreached():
    """Needs a process of its own, since plans are cached."""
    left = raise_sites()
    files = {path for path, _ in left}

    def on_line(frame, event, _):
        if event == "exception":
            left.discard((frame.f_code.co_filename, frame.f_lineno))
        return on_line

    def on_call(frame, *_):
        frame.f_trace_lines = False
        return on_line if frame.f_code.co_filename in files else None

    cases = [case for table in TABLES for case in read(table)]
    Acl()  # imports every family, which is slow when traced
    sys.settrace(on_call)
    try:
        wrong = list(mismatches(cases))
    finally:
        sys.settrace(None)
    return wrong, sorted(left)


if __name__ == "__main__":
    wrong, left = unreached()
    Acl(start=False)
    for line in wrong:
        print(line)
    for path, number in left:
        print(f"{Path(path).relative_to(FAMILIES.parents[1])}:{number}: no case reaches this raise")
    sys.exit(bool(wrong or left))
