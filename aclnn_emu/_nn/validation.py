"""Finds the mistakes in an operator's declaration, when its module is imported."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from aclnn_emu._base.products import FAMILIES
from aclnn_emu._nn.bodies import INFO
from aclnn_emu._nn.parameters import Axes, Axis, Input, Output, Parameter, Typed
from aclnn_emu._nn.steps import Step, label

_IN_PHASE_1 = frozenset({"chip", "planning"})
_IN_BODY = frozenset({"launch", "into"})
_CONTEXT = _IN_PHASE_1 | _IN_BODY | {"combined"}


def require_known(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{what} {name!r}; there are: {', '.join(sorted(known))}")


def validate_parameters(parameters: Sequence[Parameter], fixed: Collection[str]) -> None:
    tensors = [each.alias for each in parameters if isinstance(each, Input)]
    names = ["workspaceSize", "executor"]
    aliases = [*_CONTEXT, "promoted"]
    for each in parameters:
        if each.alias in aliases or (each.name in names and each.alias not in fixed):
            raise ValueError(f"the name of {each.name} is taken, or its alias is")
        aliases.append(each.alias)
        names += [] if each.alias in fixed else [each.name]
        if isinstance(each, Axis | Axes):
            require_known(f"{each.name} is an axis of the unknown tensor", [each.of], tensors)
        if isinstance(each, Typed) and isinstance(each.dtypes, Mapping):
            require_known(f"{each.name} names the unknown product", each.dtypes, [*FAMILIES, "*"])
            if "*" not in each.dtypes:
                raise ValueError(f'the dtypes of {each.name} need an entry "*"')
    has_output = any(isinstance(each, Output) and each.alias not in fixed for each in parameters)
    if tensors and not has_output:
        raise ValueError("it needs an Output or an InOut")


def validate_names(
    declared: Collection[str],
    promotion: Step | None,
    checks: Sequence[Step],
    shapes: Iterable[Step],
    body: Step,
) -> set[str]:
    """Each function may take only what exists when it runs. Returns what exists at the end."""
    known = {*declared, *_IN_PHASE_1}
    if promotion:
        known.add("combined")
        _require_available(promotion, known)
        known.add("promoted")
    for check in checks:
        _require_available(check, known)
        if reserved := _CONTEXT.intersection(check.provides):
            raise ValueError(f"{min(reserved)} is reserved, so no check can provide it")
        known.update(check.provides)
    for shape in shapes:
        _require_available(shape, known)
    infos = (name + INFO for name in declared)
    _require_available(body, {*known, *infos, *_IN_BODY} - {"planning"})
    return known


def _require_available(step: Step, known: Collection[str]) -> None:
    require_known(f"{label(step.function)} takes the unknown value", step.needs, known)
