"""Every IR operator of graph mode, with its signature."""

from aclnn_emu._graph.forms import FORMS
from aclnn_emu._graph.signatures import Form

_INTRODUCTION = """# IR operators

[Graph mode](graphs.md) has these {count} types, and `Data`. An input with `?` is optional, and one
with `*` dynamic. An attribute without a default is required. A node fails if it connects an input,
or changes an attribute, that is not computed. `make test-all` compares each type with PyTorch or
NumPy, and the random ones with their aclnn form.

| Type | Inputs | Outputs | Attributes | Not computed |
|---|---|---|---|---|
"""


def _row(form: Form) -> str:
    cells = (form.inputs, form.outputs, list(map(str, form.attributes)), form.gaps)
    listed = (f"`{', '.join(words)}`" if words else "" for words in cells)
    return f"| `{form.type}` | {' | '.join(listed)} |\n"


def page() -> str:
    return _INTRODUCTION.format(count=len(FORMS)) + "".join(
        _row(FORMS[each]) for each in sorted(FORMS)
    )
