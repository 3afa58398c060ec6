"""The operators against the vendor's whole list, with the evidence for each."""

import runpy
from collections import Counter, defaultdict
from pathlib import Path

from support.differential import ORACLES
from support.programs import REPOSITORY
from support.status_cases import CATALOG, catalogued, outcomes

from aclnn_emu._nn.operators import Operator
from aclnn_emu._ops import all_operators
from aclnn_emu._toolkit import cann_operators

_VENDOR_LIST = Path(__file__).with_name("vendor-operators.txt")
_VENDOR_LIST_HEAD = """\
# The two-phase operators of CANN 9.1.0: name, the vendor's family, and how many of the vendor's
# status cases agree. `make docs` rewrites this file where it has the catalogue of those cases.
"""
_CANN_LIST_HEAD = """\
# The two-phase operators of CANN 9.1.0: name, package and header. `make docs` rewrites this file
# where it has the catalogue.
"""
_MEANINGS = {
    "PyTorch": "One operator of PyTorch computes the expected result; the test only translates "
    "arguments and layouts.",
    "formula": "The test builds the result from PyTorch, NumPy or ml_dtypes, following our own "
    "reading of the vendor's description. A misreading would be in both.",
    "known answers": "Fixed vectors and a reference written for the test, from the vendor's "
    "description and source.",
    "distribution": "Statistical tests, and a model of the generator where the vendor's is open.",
}
_INTRODUCTION = """# Operator coverage

{done} of the {total:,} two-phase operators of CANN 9.1.0 exist. The others are not exported, since
loaders take a symbol's presence for support. `aclnn-emu explain OPERATOR` gives a prototype, with
dtypes, shapes and limits.

**Statuses** counts the phase-1 calls, taken from the vendor's unit tests, that return the status
that the vendor expects: {right:,} of {cases:,} in all. Those calls are not part of this project.

**Oracle** is what the results are tested against; none is compared with hardware. The labels are
model-labelled. [Adding an operator](adding-operators.md) has the method and the tolerances.

| Oracle | Operators | Meaning |
|---|---|---|
"""


def _lines(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if not line.startswith("#")]


def _oracles() -> dict[str, str]:
    for path in (REPOSITORY / "tests" / "oracles").glob("test_*.py"):
        runpy.run_path(str(path))
    declared = dict(line.split(" ", 1) for line in _lines(Path(__file__).with_name("oracles.txt")))
    if wrong := [n for n in declared if declared[n] not in _MEANINGS or n not in all_operators()]:
        raise ValueError(f"oracles.txt has an unknown operator or label for {wrong}")
    return dict.fromkeys(ORACLES, "formula") | declared


def _rewrite_vendor_list() -> None:
    right: Counter[str] = Counter()
    cases: Counter[str] = Counter()
    for case, status, _ in outcomes():
        cases[case["op"]] += 1
        right[case["op"]] += status == case["status"]
    lines = [
        f"{name} {entry['family']}" + (f" {right[name]}/{cases[name]}" if cases[name] else "")
        for name, entry in sorted(catalogued().items())
    ]
    _VENDOR_LIST.write_text(_VENDOR_LIST_HEAD + "\n".join(lines) + "\n")
    lines = [
        f"{name} {entry['repo'].removeprefix('ops-')} {Path(entry['header']).name}"
        for name, entry in sorted(catalogued().items())
    ]
    cann_operators.LIST.write_text(_CANN_LIST_HEAD + "\n".join(lines) + "\n")


def _row(operator: Operator, oracle: str, statuses: str) -> str:
    gaps = f" **Left out:** {operator.gaps}" if operator.gaps else ""
    summary = (operator.summary + gaps).replace("|", "\\|").replace(" * ", " \\* ")
    return f"| `{operator.name}` | {summary} | {oracle} | {statuses} |\n"


def page() -> str:
    if CATALOG.is_dir():
        _rewrite_vendor_list()
    operators, oracles = all_operators(), _oracles()
    families, statuses = defaultdict(list), {}
    for name, family, *agreement in map(str.split, _lines(_VENDOR_LIST)):
        families[family].append(name)
        statuses[name] = "".join(agreement)
    counts = [[int(number) for number in each.split("/")] for each in statuses.values() if each]
    right, cases = map(sum, zip(*counts, strict=True))
    done = len(operators.keys() & statuses.keys())
    text = _INTRODUCTION.format(done=done, total=len(statuses), right=right, cases=cases)
    labels = Counter(oracles.values())
    text += "".join(f"| {each} | {labels[each]} | {_MEANINGS[each]} |\n" for each in _MEANINGS)
    if others := operators.keys() - statuses.keys():
        families["not in the public headers of CANN 9.1.0"] = list(others)
    for family, names in sorted(families.items()):
        present = sorted(name for name in names if name in operators)
        text += f"\n## {family}: {len(present)} of {len(names)}\n"
        if present:
            text += "\n| Operator | Computes | Oracle | Statuses |\n|---|---|---|---|\n"
        for name in present:
            text += _row(operators[name], oracles.get(name, "none"), statuses.get(name, ""))
        if absent := sorted(set(names) - set(present)):
            text += f"\nMissing: {', '.join(f'`{name}`' for name in absent)}\n"
    return text
