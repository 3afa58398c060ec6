"""The commands that describe operators, rules and statuses."""

import difflib
import json
import textwrap
from argparse import Namespace
from fnmatch import fnmatchcase

from aclnn_emu._base.products import FAMILIES
from aclnn_emu._base.prototypes import status_codes
from aclnn_emu._base.rules import RULES, Rule
from aclnn_emu._base.settings import SettingError, user_operator_files
from aclnn_emu._cli.constraints import constraints
from aclnn_emu._cli.statuses import explain_status
from aclnn_emu._graph.forms import FORMS
from aclnn_emu._graph.signatures import Form
from aclnn_emu._nn.operators import Operator
from aclnn_emu._ops import all_operators
from aclnn_emu._toolkit.cann_operators import STAND_IN, cann_operators
from aclnn_emu._toolkit.mistakes import snippets


def _graph_types(operator: Operator) -> list[str]:
    return [form.type for form in FORMS.values() if operator.name in form.counterparts]


def ops(options: Namespace) -> int:
    pattern = f"*{options.pattern.lower()}*"
    found = [
        each
        for each in all_operators(user_operator_files()).values()
        if any(fnmatchcase(name.lower(), pattern) for name in (each.name, *_graph_types(each)))
    ]
    if options.json:
        listed = [
            {
                "name": each.name,
                "header": "aclnnop/" + each.header,
                "summary": each.summary,
                "products": list(each.products),
                "ruled_out": each.ruled_out,
                "graph": _graph_types(each),
            }
            for each in found
        ]
        print(json.dumps(listed, indent=2))
        return 0
    names = max((len(each.name) for each in found), default=0)
    headers = max((len(each.header) for each in found), default=0)
    for each in found:
        graph = f" [graph: {', '.join(types)}]" if (types := _graph_types(each)) else ""
        print(f"{each.name:<{names}}  {each.header:<{headers}}  {each.summary}{graph}")
    return 0


def _explain_rule(rule: Rule) -> str:
    text = f"{rule.id} ({rule.severity}): the program {rule.summary}.\n\n"
    text += textwrap.fill(f"Fix: {rule.fix}.", 96) + "\n"
    for title, snippet in zip(("Wrong", "Right"), snippets(rule.id), strict=False):
        text += f"\n{title}:\n{textwrap.indent(snippet, '    ')}"
    return text


def _explain_operator(operator: Operator) -> str:
    lines = [f"{operator.name}: {operator.summary}", "", f'#include "aclnnop/{operator.header}"']
    for prototype in operator.functions():
        lines.append(textwrap.fill(prototype.declaration() + ";", 96, subsequent_indent="    "))
    lines += ["", f"Products: {', '.join(operator.products)}"]
    if operator.ruled_out:
        lines.append(f"Ruled out: {', '.join(operator.ruled_out)}")
    if doubtful := [
        each for each in FAMILIES if each not in (*operator.products, *operator.ruled_out)
    ]:
        lines.append(f"Not listed by the vendor, but may work: {', '.join(doubtful)}")
    if types := _graph_types(operator):
        lines.append(f"In a graph: {', '.join(types)}")
    lines += ["", *constraints(operator)]
    return "\n".join(lines) + "\n"


def _explain_form(form: Form) -> str:
    parts = {
        "Inputs": form.inputs,
        "Outputs": form.outputs,
        "Attributes": list(map(str, form.attributes)),
        "Not computed": form.gaps,
        "As an aclnn call": form.counterparts,
    }
    lines = [f"{title}: {', '.join(words)}\n" for title, words in parts.items() if words]
    return f"{form.type}: an IR operator of graph mode.\n\n{''.join(lines)}"


def explain(options: Namespace) -> int:
    topic = options.topic.strip().lower()
    operators = {
        name.lower(): operator for name, operator in all_operators(user_operator_files()).items()
    }
    name = topic.removesuffix("getworkspacesize")
    codes = {str(code): code for code in status_codes().values()}
    codes |= {status.lower(): code for status, code in status_codes().items()}
    if topic in RULES:
        text = _explain_rule(RULES[topic])
    elif topic in codes:
        text = explain_status(codes[topic])
    elif operator := operators.get(name) or operators.get("aclnn" + name):
        text = _explain_operator(operator)
    elif form := next((each for each in FORMS.values() if each.type.lower() == topic), None):
        text = _explain_form(form)
    elif lacking := [n for n in cann_operators() if n.lower() in (name, "aclnn" + name)]:
        text = (
            f"{lacking[0]}: an operator of CANN 9.1.0 that the emulator lacks.\n\n"
            f'#include "aclnnop/{cann_operators()[lacking[0]].header}"\n\nFix: {STAND_IN}.\n'
        )
    else:
        known = [*RULES, *(operator.name for operator in operators.values()), *status_codes()]
        close = difflib.get_close_matches(options.topic[:100], known)
        hint = f"did you mean {' or '.join(close)}? " if close else ""
        raise SettingError(
            f"{options.topic!r} is no rule, status or operator that the emulator knows\n"
            f"  fix: {hint}`aclnn-emu ops` lists the operators; the rules are {', '.join(RULES)}"
        )
    print(text, end="")
    return 0
