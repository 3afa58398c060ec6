"""What foreach operators require of their lists. Checks know the first list as `x`."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import TensorInfo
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


def alike(*names: str) -> kit.Step:
    return kit.given(
        lambda *lists: kit.require_same_dtype([each[0] for each in lists if each]), "x", *names
    )


def room_in_out(refusal: Refusal) -> kit.Function:
    def check(x: Tensors, out: Tensors) -> None:
        for source, each in zip(x, out, strict=True):
            if each.size < source.size:
                raise refusal(
                    f"{each.name} is {each}, which is smaller than {source.name}, {source}"
                )

    return check


def copies_views_back(out: Tensors, planning: kit.Planning) -> None:
    """As foreach_contiguous_helper.h does with each whose storage has another shape."""
    kit.note_copy_onto_itself(planning, [each for each in out if each.storage_shape != each.shape])


def written_as_dense(out: Tensors, planning: kit.Planning) -> None:
    """The kernel gets `out` with no copy between, as in foreach_addcdiv_scalar_v2.cpp."""
    for each in out:
        if each.size and not each.is_contiguous:
            found = f"{each.name} has strides {list(each.strides)}"
            message = f"{found}, but a card writes it as if it were contiguous"
            planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
            return


def one_format(x: Tensors, out: Tensors) -> None:
    for pair in zip(x, out, strict=True):
        kit.require_same_format(*pair)


def short_on_950(x: Tensors, planning: kit.Planning) -> None:
    """As in foreach_log1p_tiling_arch35.cpp."""
    if planning.chip.has_register_kernels and len(x) > _FEWER_TENSORS:
        found = f"{planning.name_of('x')} has {len(x)} tensors"
        raise kit.tiling_error(f"{found}; the 950's kernel handles at most {_FEWER_TENSORS}")


def idle_if_empty(allowed: kit.DTypes, *others: str) -> kit.Step:
    """A generated operator matches the dtypes, and then skips its tiling if `out` is empty."""

    def check(chip: kit.Chip, out: Tensors, *inputs: Tensors) -> None:
        if not any(each.size for each in out):
            leaders = [each[0] for each in (*inputs, out) if each]
            for each in leaders:
                kit.require_dtype(each.name, each.dtype, allowed, chip.family)
            kit.require_same_dtype(leaders)
            raise kit.NothingToDo

    return kit.given(check, "chip", "out", "x", *others)


def some_tensor(x: Tensors, planning: kit.Planning) -> None:
    """A kernel that works in place has no output to be skipped for."""
    if not x:
        raise kit.tiling_error(f"{planning.name_of('x')} has no tensors; it must have at least one")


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


def same_sizes_on_950(*others: str) -> kit.Step:
    """There the kernel takes each tensor as a row. The earlier tiling compares the shapes."""

    def check(x: Tensors, chip: kit.Chip, *lists: Tensors) -> None:
        for wanted, *tensors in zip(x, *lists, strict=True):
            what = "size" if chip.has_register_kernels else "shape"
            for each in tensors:
                if getattr(each, what) != getattr(wanted, what):
                    found = f"{each.name} is {each}; it must have the {what}"
                    raise kit.tiling_error(f"{found} of {wanted.name}, {wanted}")

    return kit.given(check, "x", "chip", *others)
