"""Puts into words what an operator's declaration requires of its arguments."""

from aclnn_emu._cli.refusals import refusals
from aclnn_emu._nn import checks
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.parameters import Axes, Axis, Input, Ints, Output, Parameter, Pointer, listed
from aclnn_emu._nn.steps import Step

# With the fewest tensors of which each says something: a version may lack some of those named.
_SHARED_CHECKS: list[tuple[object, str, int]] = [
    (checks.require_same_dtype, "Same dtype", 2),
    (checks.require_same_shape, "Same shape", 2),
    (checks.require_same_rank, "Same rank", 2),
    (checks.require_same_format, "Same format", 2),
    (checks.broadcast_shape, "Must broadcast together", 2),
    (checks.require_plain_format, "No private format", 1),
    (checks.require_not_empty, "Not empty", 1),
]
_FREE_SHAPES = {
    "any_shape": "any shape with as many elements as the result",
    "spare": "at least as many elements as the result",
    "broadcasts": "any shape to which the result broadcasts",
    "resized": "phase 2 gives it the result's shape",
}


def constraints(operator: Operator) -> list[str]:
    """Those of each parameter, those on several, and then what its own checks say."""
    names = {each.alias: each.name for each in operator.parameters}
    names |= {alias: each.name for alias, each in operator.synonyms.items()}
    lines = [
        f"{each.name}: {'; '.join(facts)}"
        for each in operator.parameters
        if (facts := _facts(each, operator.shapes.get(each.alias), names))
    ]
    for check in operator.checks:
        named = _named(check, names)
        for function, title, fewest in _SHARED_CHECKS:
            if check.function is function and len(named) >= fewest:
                lines.append(f"{title}: {', '.join(named)}")
    if any(isinstance(each, Input) for each in operator.parameters):
        lines.append(f"A tensor has at most {operator.max_rank} dimensions.")
    if operator.gaps:
        lines.append(f"Not emulated: {operator.gaps}")
    if messages := refusals(operator, names):
        lines += ["", "Its checks can also refuse with these messages, some only in certain modes:"]
        lines += [f"  {message}" for message in messages]
    return list(dict.fromkeys(lines))


def _named(step: Step, names: dict[str, str]) -> list[str]:
    return list(dict.fromkeys(names[each] for each in step.needs if each in names))


def _facts(parameter: Parameter, shape: Step | None, names: dict[str, str]) -> list[str]:
    facts = [parameter.describe()]
    if isinstance(parameter, Input):
        facts.append(f"rank {listed(parameter.ranks)}" if parameter.ranks else "")
        facts.append(f"format {' '.join(parameter.formats)}" if parameter.formats else "")
        facts.append(_shape(parameter, shape, names) if shape else "")
    if isinstance(parameter, Output):
        free = [text for option, text in _FREE_SHAPES.items() if getattr(parameter, option)]
        facts.append("" if shape else ", or ".join(free))
    if isinstance(parameter, Ints) and parameter.lengths:
        facts.append(f"length {listed(parameter.lengths)}")
    if isinstance(parameter, Axes) and parameter.of in names:
        facts.append(f"distinct axes of {names[parameter.of]}")
    if isinstance(parameter, Axis) and parameter.of in names:
        extra = f" with {parameter.extra} more" if parameter.extra else ""
        facts.append(f"an axis of {names[parameter.of]}{extra}")
    if isinstance(parameter, Pointer) and parameter.optional:
        facts.append("may be null")
    return list(filter(None, facts))


def _shape(tensor: Input, rule: Step, names: dict[str, str]) -> str:
    sources = _named(rule, names)
    others = [each for each in sources if each != tensor.name]
    if not others:
        return ""
    if rule.function is checks.broadcast_shape and len(sources) > 1:
        return f"the broadcast shape of {', '.join(sources)}"
    if isinstance(tensor.shape, str) or rule.function is checks.broadcast_shape:
        return f"the shape of {others[0]}"
    return f"a shape that follows from {', '.join(others)}"
