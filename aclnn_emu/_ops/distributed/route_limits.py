"""What each of the vendor's dispatch and combine kernels takes.

The version of the operator, the product and commAlg choose the kernel.
"""

import os
from collections.abc import Collection
from typing import NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed.limits import powers_of_two
from aclnn_emu._ops.quantization.declaring import require_choice

SERVER = 8  # the ranks of an A2 server
_LAYERS = "hierarchy"


class Kernel(NamedTuple):
    """The defaults are those of the later versions on the A3: *_v2_tiling.cpp."""

    ranks: Collection[int] = range(2, 769)
    experts: int = 1024
    experts_by_ranks: int = 2048  # a rank's experts times the ranks
    dispatched_to_a_rank: int = 1024  # experts
    tokens: int = 512
    choices: int = 16
    hidden: range = range(1024, 8193)
    mask_ranks: Collection[int] = (1, 2)
    reads_mask: bool = True
    special_kinds: int = 3  # the first of zero, copy and constant experts
    shared: range = range(5)
    quant_modes: Collection[int] = (0, 2)
    transfer_modes: Collection[int] = (0, 2)
    tags_rows: bool = True  # or else the combine gets a number for each of expertIds
    spreads_shared: bool = False  # a rank's tokens go to all ranks of the shared expert
    line_payload: int = 512  # of each 512 bytes in the communicator's buffer
    server: int = SERVER  # ranks
    is_layered: bool = False  # tokens cross between servers once, and spread within each
    is_remote: bool = False  # the A2's: it has no shared experts, and checks few shapes
    is_offloaded: bool = False  # to the 950's unit for collectives


_LAYERED = Kernel(
    ranks=range(16, 257, 16),
    experts=512,
    tokens=256,
    hidden=range(32, 7169, 32),
    mask_ranks=[1],
    special_kinds=0,
    server=16,
    is_layered=True,
)
_ON_950 = Kernel(ranks=range(2, 1025), quant_modes=range(6), transfer_modes=(0, 2, 3, 4))
_REMOTE = Kernel(
    ranks=[*range(1, SERVER), *range(SERVER, 385, SERVER)],
    tokens=256,
    hidden=range(32, 10241, 32),
    special_kinds=2,
    transfer_modes=[0],
    tags_rows=False,
    is_remote=True,
)
_REMOTE_LAYERED = _REMOTE._replace(
    ranks=range(16, 65, SERVER),
    experts=512,
    tokens=512,
    reads_mask=False,
    transfer_modes=(0, 2),
    is_layered=True,
)
_LATER = {
    "A2": {"": _REMOTE, "0": _REMOTE, "fullmesh": _REMOTE, _LAYERS: _REMOTE_LAYERED},
    "A3": {
        "": Kernel(),
        "fullmesh_v1": Kernel(),
        "fullmesh_v2": Kernel(tokens=256, choices=12, line_payload=480),
        _LAYERS: _LAYERED,
    },
    "950": {
        "": _ON_950,
        "fullmesh_v2": _ON_950._replace(choices=12, line_payload=480),
        "ccu": _ON_950._replace(
            experts_by_ranks=1 << 20,
            mask_ranks=[1],
            quant_modes=range(5),
            tags_rows=False,
            is_offloaded=True,
        ),
    },
}
_FIRST_ON_A3 = Kernel(
    ranks=[*powers_of_two(8, 256), 144, 288],
    experts=512,
    experts_by_ranks=1 << 20,
    choices=8,
    hidden=range(7168, 7169),
    mask_ranks=[],
    shared=range(1, 2),
    tags_rows=False,
    spreads_shared=True,
)
_FIRST = {
    "A2": _REMOTE._replace(
        ranks=range(SERVER, 257, SERVER),
        experts=512,
        dispatched_to_a_rank=24,
        mask_ranks=[],
        reads_mask=False,
        hidden=range(32, 7169, 32),
    ),
    "A3": _FIRST_ON_A3,
    "950": _FIRST_ON_A3._replace(ranks=[2, 4, *_FIRST_ON_A3.ranks]),
}


def _environment_asks_for_layers() -> bool:
    return [os.environ.get(f"HCCL_INTRA_{way}_ENABLE") for way in ("PCIE", "ROCE")] == ["1", "0"]


def kernel_of(
    commAlg: str | None, epWorldSize: int, is_later: bool, sends: bool, chip: kit.Chip
) -> Kernel:
    """`is_later` marks the later versions, and `sends` a dispatch."""
    if not is_later:
        first = _FIRST.get(chip.family, _FIRST_ON_A3)
        if first.is_remote and _environment_asks_for_layers():
            return first._replace(dispatched_to_a_rank=512, transfer_modes=(0, 2), is_layered=True)
        return first
    kernels, name = _LATER.get(chip.family, _LATER["A3"]), commAlg or ""
    if kernels[""].is_remote:
        if epWorldSize <= SERVER:
            name = ""
        elif name in ("", "0") and _environment_asks_for_layers():
            name = _LAYERS
    elif chip.has_register_kernels:
        if not sends and name:
            require_choice("commAlg", name, ["ccu"])
        name = name if name in (*kernels, _LAYERS) else ""
    elif not sends and name != _LAYERS:
        name = ""
    return kernels[name and require_choice("commAlg", name, [each for each in kernels if each])]
