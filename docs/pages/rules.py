"""Renders docs/rules.md from the rules and their samples."""

from aclnn_emu._base.rules import RULES, Rule
from aclnn_emu._base.sources import MISTAKES
from aclnn_emu._toolkit.mistakes import sample_of, snippets

_INTRODUCTION = """\
# Rules

Every finding belongs to one of these rules. `aclnn-emu explain RULE` prints its entry.
[Checks](checks.md) says how they are found, and [Reports](reports.md) how to select them.

Each pair of snippets comes from one program, which runs both ways:

```sh
aclnn-emu run samples/mistakes/stream.race.c                 # reports the rule
CFLAGS=-DFIXED aclnn-emu run samples/mistakes/stream.race.c  # is silent
```

`LAUNCH` runs both phases of an operator, and `TENSOR` describes a dense tensor. These and the
other helpers are in [sample.h](../samples/mistakes/sample.h). Those of the `kernel.*` samples
are in [kernel_sample.h](../samples/mistakes/kernel_sample.h); give these
`-DFIXED` as a flag of `run`. The `.c` samples are also valid C++: for a card, whose aclnn headers
need C++, compile them with `-x c++`.

| Rule | Severity | The program |
|---|---|---|
"""


def _row(rule: Rule) -> str:
    return f"| [`{rule.id}`](#{rule.id.replace('.', '')}) | {rule.severity} | {rule.summary} |\n"


def _section(rule: Rule) -> str:
    text = f"\n## {rule.id}\n\nThe program {rule.summary}. Fix: {rule.fix}.\n"
    sample = (sample_of(rule.id) or MISTAKES).relative_to(MISTAKES)
    titles = (f"Wrong ([whole program](../samples/mistakes/{sample}))", "Right")
    for title, snippet in zip(titles, snippets(rule.id), strict=False):
        text += f"\n{title}:\n\n```c\n{snippet}```\n"
    return text


def page() -> str:
    ordered = sorted(RULES.values())
    return _INTRODUCTION + "".join(map(_row, ordered)) + "".join(map(_section, ordered))
