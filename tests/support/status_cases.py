"""Runs phase 1 on the catalogue's expected statuses, where the catalogue is beside the checkout.

`python -m support.status_cases [MODULE_OR_NAME...]`, from tests/, lists the cases that differ.
"""

import itertools
import json
import sys

from aclnn_emu._ops import all_operators
from support.error_cases import Caller, Case, changed
from support.headers import operator_parameters
from support.programs import REPOSITORY

CATALOG = REPOSITORY.parent / "shared" / "catalog"


def _records(name):
    return map(json.loads, (CATALOG / name).read_text().splitlines())


def catalogued():
    """By name. The first file has an older release of ops-transformer."""
    others = [each for each in _records("operators.jsonl") if each["repo"] != "ops-transformer"]
    return {entry["name"]: entry for entry in (*others, *_records("transformer.jsonl"))}


def _text(value):
    """An argument in the form of tests/errors."""
    if not isinstance(value, dict):
        return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    if "tensors" in value:
        return f"({';'.join(map(_text, value['tensors']))})"
    if "scalar" in value:
        return f"{value['dtype']}:{_text(value['scalar'])}"
    if "shape" not in value:
        return _text(*value.values())
    view = [
        f"/{key}{_text(value[key])}" for key in ("strides", "offset", "storage") if key in value
    ]
    return f"{value['dtype']}{_text(value['shape'])}@{value['format']}{''.join(view)}"


def outcomes(wanted=lambda operator: True):
    """Yields each undoubted case with the status and the message that it gets."""
    names = {name for name, each in all_operators().items() if wanted(each)}
    cases = _records("status-cases.jsonl")
    cases = [c for c in cases if c["op"] in names and not {"doubt", "named_for"} & c.keys()]

    def product(case):
        return case.get("product", "A2")

    for soc, group in itertools.groupby(sorted(cases, key=product), product):
        caller = Caller(soc)
        for case in group:
            settings = zip(operator_parameters()[case["op"]], map(_text, case["args"]), strict=True)
            yield case, *caller.attempt(changed(Case("", case["op"], soc, {}), settings))


if __name__ == "__main__":
    words = sys.argv[1:] or [""]
    found = list(outcomes(lambda op: any(w == op.name or w in op.module for w in words)))
    wrong = [each for each in found if each[0]["status"] != each[1]]
    for case, status, message in wrong:
        call = " ".join([case["op"], case.get("product", "A2"), *map(_text, case["args"])])
        print(f"{call}\n    expected {case['status']}; got {status} {message}")
    print(f"{len(found) - len(wrong)} of {len(found)} as expected")
