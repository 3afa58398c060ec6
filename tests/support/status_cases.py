"""Runs phase 1 on the catalogue's expected statuses, where the catalogue is beside the checkout.

`python -m support.status_cases [MODULE_OR_NAME...]`, from tests/, lists the cases that differ.
"""

import ctypes
import itertools
import json
import os
import sys

import numpy as np

from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.conversion import numpy_type
from aclnn_emu._nn.parameters import DataType
from aclnn_emu._ops import all_operators
from support.library import Acl
from support.operands import FORMAT_CODES
from support.programs import REPOSITORY

CATALOG = REPOSITORY.parent / "shared" / "catalog"
_ARRAYS = {
    "ints": ("aclCreateIntArray", ctypes.c_int64),
    "floats": ("aclCreateFloatArray", ctypes.c_float),
    "bools": ("aclCreateBoolArray", ctypes.c_bool),
}


def _argument(acl, parameter, value):
    if isinstance(parameter, DataType) and isinstance(value, str):
        return DType.__members__.get(value, DType.UNDEFINED)
    if not isinstance(value, dict):
        return value.encode() if isinstance(value, str) else value
    if "tensors" in value:
        return acl.tensor_list([_argument(acl, parameter, each) for each in value["tensors"]])
    for key, (create, element) in _ARRAYS.items():
        if key in value:
            return getattr(acl, create)((element * len(value[key]))(*value[key]), len(value[key]))
    dtype = DType.__members__.get(value["dtype"], DType.UNDEFINED)
    if "scalar" in value:
        kind = numpy_type(dtype) if dtype is DType.BF16 else dtype.storage
        number = float(value["scalar"]) if isinstance(value["scalar"], str) else value["scalar"]
        with np.errstate(all="ignore"):
            data = np.array(number).astype(kind)
        return acl.aclCreateScalar(data.ctypes.data, dtype)
    layout = (value.get("strides"), value.get("offset", 0), value.get("storage"))
    return acl.describe(None, value["shape"], dtype, *layout, FORMAT_CODES.get(value["format"], -1))


def outcomes(wanted=lambda operator: True):
    """Yields each undoubted case with the status and the message that it gets."""
    operators = {name: each for name, each in all_operators().items() if wanted(each)}
    cases = map(json.loads, (CATALOG / "status-cases.jsonl").read_text().splitlines())
    cases = [c for c in cases if c["op"] in operators and not {"doubt", "named_for"} & c.keys()]

    def product(case):
        return case.get("product", "A2")

    for soc, group in itertools.groupby(sorted(cases, key=product), product):
        acl = Acl(soc=soc, checks="none")
        for case in group:
            pairs = zip(operators[case["op"]].parameters, case["args"], strict=True)
            arguments = [_argument(acl, *pair) for pair in pairs]
            acl.aclGetRecentErrMsg()
            status = acl.prepare(case["op"], *arguments)[0]
            yield case, status, os.fsdecode(acl.aclGetRecentErrMsg() or b"").partition("): ")[2]


if __name__ == "__main__":
    words = sys.argv[1:] or [""]
    found = list(outcomes(lambda op: any(w == op.name or w in op.module for w in words)))
    wrong = [each for each in found if each[0]["status"] != each[1]]
    for case, status, message in wrong:
        text = json.dumps(case, separators=(",", ":")).replace('"', "")
        print(f"{text}\n    got {status} {message.strip()}")
    print(f"{len(found) - len(wrong)} of {len(found)} as expected")
