"""What foreach operators require of their lists. Checks know the first list as `x`."""

from collections.abc import Collection, Sequence, Sized

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import TensorInfo
from aclnn_emu._ops.strided_views import DENSE_WRITE, LOST_UPDATE, warn_of_strides
from aclnn_emu._ops.tensor_lists import Refusal, Tensors

_FEWER_TENSORS = 128
HIGHEST_RANK = 8


def first_dtype(allowed: kit.DTypes) -> kit.Function:
    """An empty list is no work. The first tensor's dtype counts even if it has no elements."""

    def check(x: Tensors, chip: kit.Chip) -> None:
        if not x:
            raise kit.NothingToDo
        kit.require_dtype(x[0].name, x[0].dtype, allowed, chip.family)

    return check


def first_is_read(x: Tensors, planning: kit.Planning) -> None:
    """As in aclnn_foreach_pow_scalar_v2.cpp, before it looks at the length."""
    if not x:
        planning.warn_of_product("x has no tensors, but a card's library reads x[0] and crashes")


def alike(*names: str) -> kit.Step:
    return kit.given(
        lambda *lists: kit.require_same_dtype([each[0] for each in lists if each]), "x", *names
    )


def lengths_fit(
    names: list[str],
    refusal: Refusal,
    spare_earlier: Collection[str] = (),
    spare_on_950: Collection[str] = (),
) -> kit.Step:
    """Each list is as long as `x`. A product ignores further members of its spare ones."""

    def check(planning: kit.Planning, x: Tensors, *lists: Sized) -> None:
        spare = spare_on_950 if planning.chip.has_register_kernels else spare_earlier
        for name, members in zip(names, lists, strict=True):
            if len(members) < len(x) or (len(members) > len(x) and name not in spare):
                found = f"{planning.name_of(name)} has {len(members)} members"
                raise refusal(f"{found}; it must have as many as {planning.name_of('x')}, {len(x)}")

    return kit.given(check, "planning", "x", *names)


def room_in_out(refusal: Refusal) -> kit.Function:
    def check(x: Tensors, out: Tensors) -> None:
        for source, each in zip(x, out, strict=False):
            if each.size < source.size:
                raise refusal(
                    f"{each.name} is {each}, which is smaller than {source.name}, {source}"
                )

    return check


def copies_views_back(out: Tensors, planning: kit.Planning) -> None:
    """As foreach_contiguous_helper.h does with each whose storage has another shape."""
    kit.note_copy_onto_itself(planning, [each for each in out if each.storage_shape != each.shape])


def written_as_dense(x: Tensors, out: Tensors, planning: kit.Planning) -> None:
    """The kernel gets `out` itself: foreach_addcdiv_scalar_v2.cpp, indv_executor_tensor.cpp."""
    warn_of_strides(planning, DENSE_WRITE, *out[: len(x)], always=True)


def updated_as_copy(x: Tensors, planning: kit.Planning) -> None:
    """Nothing is copied back, since foreach_zero_inplace_def.cpp has no output."""
    warn_of_strides(planning, LOST_UPDATE, *x, always=True)


def one_format(x: Tensors, out: Tensors) -> None:
    for pair in zip(x, out, strict=False):
        kit.require_same_format(*pair)


def short_on_950(x: Tensors, planning: kit.Planning) -> None:
    """As in foreach_log1p_tiling_arch35.cpp."""
    if planning.chip.has_register_kernels and len(x) > _FEWER_TENSORS:
        found = f"{planning.name_of('x')} has {len(x)} tensors"
        raise kit.tiling_error(f"{found}; the 950's kernel handles at most {_FEWER_TENSORS}")


def kernel_found(
    allowed: kit.DTypes, rest: list[str], factor_checks: Sequence[kit.Function] = ()
) -> list[kit.Function]:
    """A generated operator matches the dtypes, and then skips its tiling if `out` is empty.

    `rest` are the lists after `x`. One that works in place has no `out` to be skipped for.
    """

    def is_idle(lists: Sequence[Tensors]) -> bool:
        return "out" in rest and not any(each.size for each in lists[-1])

    def match(planning: kit.Planning, *lists: Tensors) -> None:
        leaders = [each[0] for each in lists if each]
        for each in leaders:
            kit.require_dtype(each.name, each.dtype, allowed, planning.chip.family)
        kit.require_same_dtype(leaders)
        if not lists[0] and is_idle(lists):
            raise kit.NothingToDo
        if not lists[0]:
            found = f"{planning.name_of('x')} has no tensors"
            raise kit.tiling_error(f"{found}; it must have at least one")

    def skip(*lists: Tensors) -> None:
        if is_idle(lists):
            raise kit.NothingToDo

    return [kit.given(match, "planning", "x", *rest), *factor_checks, kit.given(skip, *rest)]


def ranks_fit(earlier: list[str], on_950: list[str]) -> kit.Step:
    """Each product's tiling looks at the ranks of these tensors and lists."""
    names = list(dict.fromkeys(earlier + on_950))

    def check(chip: kit.Chip, *values: Tensors | TensorInfo) -> None:
        for name in on_950 if chip.has_register_kernels else earlier:
            value = values[names.index(name)]
            for each in value if isinstance(value, tuple) else [value]:
                if each.rank > HIGHEST_RANK:
                    found = f"{each.name} has {each.rank} dimensions"
                    raise kit.tiling_error(f"{found}; at most {HIGHEST_RANK} are allowed")

    return kit.given(check, "chip", *names)


def same_sizes_on_950(*others: str, spare: bool) -> kit.Step:
    """There the kernel takes each tensor as a row. The earlier tiling compares the shapes.

    With `spare`, the 950 ignores further elements, as in foreach_maximum_list_tiling_arch35.cpp.
    """

    def check(x: Tensors, chip: kit.Chip, *lists: Tensors) -> None:
        for wanted, *tensors in zip(x, *lists, strict=False):
            what = "size" if chip.has_register_kernels else "shape"
            for each in tensors:
                has_more = spare and chip.has_register_kernels and each.size > wanted.size
                if getattr(each, what) != getattr(wanted, what) and not has_more:
                    found = f"{each.name} is {each}; it must have the {what}"
                    raise kit.tiling_error(f"{found} of {wanted.name}, {wanted}")

    return kit.given(check, "x", "chip", *others)
