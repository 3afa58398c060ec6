"""The operators against the vendor's whole list, with the evidence for each."""

import json
import runpy
from collections import Counter, defaultdict

from support.differential import ORACLES
from support.programs import REPOSITORY
from support.status_cases import CATALOG, outcomes

from aclnn_emu._nn.operators import Operator
from aclnn_emu._ops import all_operators

_INTRODUCTION = """# Operator coverage

{done} of the {total} two-phase operators of CANN 9.1.0 exist. The others are not exported, since
loaders take a symbol's presence for support. `aclnn-emu explain OPERATOR` gives a prototype and its
dtypes.

- **Oracle** is what the results are tested against. [Adding an operator](adding-operators.md) has
  the method and the tolerances.
- **Statuses** counts the phase-1 calls, taken from the vendor's unit tests, that return the status
  that the vendor expects: {right} of {cases} in all. Those calls are not part of this project.
"""


def _oracle(name: str, other_tests: dict[str, str]) -> str:
    if name in ORACLES:
        return "PyTorch"
    return next((kind for kind, text in other_tests.items() if f'"{name}"' in text), "none")


def _row(operator: Operator, oracle: str, right: int, cases: int) -> str:
    gaps = f" **Left out:** {operator.gaps}" if operator.gaps else ""
    summary = (operator.summary + gaps).replace("|", "\\|").replace(" * ", " \\* ")
    statuses = f"{right}/{cases}" if cases else ""
    return f"| `{operator.name}` | {summary} | {oracle} | {statuses} |\n"


def _text_of(folder: str) -> str:
    return "".join(path.read_text() for path in (REPOSITORY / "tests" / folder).glob("*.[pj]*"))


def page() -> str | None:
    if not CATALOG.is_dir():
        return None
    for path in (REPOSITORY / "tests" / "oracles").glob("test_*.py"):
        runpy.run_path(str(path))
    other_tests = {
        "known answers": _text_of("operators"),
        "PyTorch": _text_of("oracles"),
        "distribution": _text_of("randomness"),
    }
    right: Counter[str] = Counter()
    cases: Counter[str] = Counter()
    for case, status, _ in outcomes():
        cases[case["op"]] += 1
        right[case["op"]] += status == case["status"]
    families = defaultdict(list)
    for entry in map(json.loads, (CATALOG / "operators.jsonl").read_text().splitlines()):
        families[entry["family"]].append(entry["name"])
    operators, total = all_operators(), sum(map(len, families.values()))
    text = _INTRODUCTION.format(
        done=len(operators), total=total, right=right.total(), cases=cases.total()
    )
    for family, names in sorted(families.items()):
        present = sorted(name for name in names if name in operators)
        text += f"\n## {family}: {len(present)} of {len(names)}\n"
        if present:
            text += "\n| Operator | Computes | Oracle | Statuses |\n|---|---|---|---|\n"
        for name in present:
            text += _row(operators[name], _oracle(name, other_tests), right[name], cases[name])
        if absent := sorted(set(names) - set(present)):
            text += f"\nMissing: {', '.join(f'`{name}`' for name in absent)}\n"
    return text
