"""The combinations of dtypes that an operator takes."""

from collections.abc import Collection, Sequence

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.operands import Tensors, listed

HALVES = "FLOAT16 BF16"
PACKED = "UINT64 INT64"
FLOAT8 = "FLOAT8_E4M3FN FLOAT8_E5M2"
FLOAT4 = "FLOAT4_E2M1 FLOAT4_E1M2"
E8M0 = "FLOAT8_E8M0"

# By the alias of a tensor, the names of its dtypes, and "null" if it may be. An alias that a scheme
# lacks must be null.
Scheme = dict[str, str]


def _choices(schemes: Collection[Scheme], alias: str) -> list[str]:
    return sorted({name for each in schemes for name in each.get(alias, "null").split()})


def dtypes_in(schemes: Collection[Scheme], alias: str) -> frozenset[kit.DType]:
    return frozenset(kit.DType[name] for name in _choices(schemes, alias) if name != "null")


def one_of(schemes: Sequence[Scheme]) -> kit.Step:
    """A check. It blames the first tensor that does not go with those before it."""
    aliases = list(dict.fromkeys(alias for each in schemes for alias in each))

    def check(planning: kit.Planning, /, *values: Tensors) -> None:
        left = schemes
        earlier: list[str] = []
        for alias, value in zip(aliases, values, strict=True):
            kit.require_same_dtype(value)
            found = str(listed(value)[0].dtype) if value else "null"
            fact = f"{planning.name_of(alias)} is {found}"
            if found not in (choices := _choices(left, alias)):
                reason = f" when {', '.join(earlier)}" if earlier else ""
                raise kit.invalid(f"{fact}; allowed{reason}: {', '.join(choices)}")
            left = [each for each in left if found in _choices([each], alias)]
            earlier += [fact] * bool(value)

    return kit.given(check, "planning", *aliases)
