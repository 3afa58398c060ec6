"""Checks that normalisation layers have in common."""

from collections.abc import Callable

from aclnn_emu._base.findings import Failure
from aclnn_emu._ops.kit import Arguments, DType, invalid, missing


def require_float_or_like(a: Arguments, reference: str, *names: str) -> None:
    """Parameters and statistics may be wider than the data."""
    for name in names:
        if a[name] and a[reference] and a[name].dtype not in (DType.FLOAT, a[reference].dtype):
            raise invalid(
                f"{a.name_of(name)} has dtype {a[name].dtype}; "
                f"it must be FLOAT or that of {a.name_of(reference)}, {a[reference].dtype}"
            )


def wanted_outputs(
    a: Arguments, *names: str, error: Callable[[str], Failure] = missing
) -> list[str]:
    """Those that outputMask asks for, which cannot be null."""
    wanted = [name for name, is_wanted in zip(names, a.outputMask, strict=False) if is_wanted]
    for name in wanted:
        if a[name] is None:
            raise error(a.name_of(name))
    return wanted
