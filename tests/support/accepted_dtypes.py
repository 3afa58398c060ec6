"""The dtypes that phase 1 accepts, found by changing each operator's first call in tests/errors."""

import functools
import re
from collections import defaultdict

from support.error_cases import DTYPES, TABLES, Caller, changed, read
from support.headers import operator_parameters

PRODUCTS = ("310P", "310B", "910", "A2", "A3", "950")
_CANDIDATES = [name for name in DTYPES if name != "UNDEFINED"]


def _groups(call):
    """The names of the tensors and the aclDataType arguments that share a dtype, by that."""
    groups = defaultdict(list)
    for name, c_type in operator_parameters()[call.operator].items():
        value = call.arguments.get(name)
        if value and "aclTensor" in c_type:
            groups[(value[0] if isinstance(value, list) else value)["dtype"]].append(name)
        elif value and "aclDataType" in c_type:
            groups[value].append(name)
    return groups


def _accepted(caller, call, names):
    accepted, left = [], ["STRING", *(each for each in _CANDIDATES if each != "STRING")]
    while left:
        dtype = left.pop(0)
        status, message = caller.attempt(changed(call, [(name, dtype) for name in names]))
        accepted += [dtype] * (status == 0)
        # Only to save time: a refusal may list all that is worth trying.
        if listed := re.search(r"(\w+)\S* has dtype \w+; allowed(?: on \w+)?: ([\w, ]+)$", message):
            left = [
                each for each in left if listed[1] not in names or each in listed[2].split(", ")
            ]
    return " ".join(accepted)


@functools.cache
def base_calls():
    """Each operator's first call and its table. A table for one rule comes after the families'."""
    calls = {}
    for table in sorted(TABLES, key=lambda each: each.stem in ("casts", "generated", "single_use")):
        for case in read(table):
            calls.setdefault(case.operator, (table, case))
    return calls


def entries(tables=TABLES):
    """Tensors of one dtype change together, on each product; then each alone, on the call's."""
    calls = [call for table, call in base_calls().values() if table in tables]
    found = defaultdict(lambda: defaultdict(list))
    for soc in PRODUCTS:
        caller = Caller(soc)
        for call in calls:
            for own, names in _groups(call).items():
                if accepted := _accepted(caller, call, names):
                    found[f"{call.operator} {','.join(names)}"][accepted].append(soc)
                for name in names if soc == call.soc and len(names) > 1 else ():
                    if (accepted := _accepted(caller, call, [name])) != own:
                        found[f"{call.operator} {name} alone"][accepted].append(soc)
    return {
        key: "; ".join(f"{' '.join(socs)}: {dtypes}" for dtypes, socs in by_dtypes.items())
        for key, by_dtypes in found.items()
    }
