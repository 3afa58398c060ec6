"""A shape that the vendor's checks let pass fails later, in a tiling or a copy."""

import contextlib
from collections.abc import Iterator

from aclnn_emu._ops import kit


@contextlib.contextmanager
def found_late(is_late: bool = True) -> Iterator[None]:
    """Gives the failures inside the status of a refusal."""
    try:
        yield
    except kit.Failure as failure:
        raise failure.with_status(kit.Status.INNER_NULLPTR) if is_late else failure from None
