"""Calls an operator's tiling function."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from aclnn_emu._ascendc._engine import ffi, lib
from aclnn_emu._ascendc.arguments import Member
from aclnn_emu._ascendc.cores import platform_figures
from aclnn_emu._ascendc.engine import MAX_BLOCKS, Run, function_in
from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure, Origin, Party
from aclnn_emu._base.products import Product
from aclnn_emu._base.status import Status
from aclnn_emu._nn.parameters import invalid, tiling_error

_SECONDS = 10
_MAX_WORKSPACE = 1 << 62


class Tiling(NamedTuple):
    data: bytes
    key: int
    blocks: int
    workspace: int


def _described(ports: Sequence[list[Member]], is_output: bool) -> Iterable[dict[str, object]]:
    for port, members in enumerate(ports):
        for name, dtype, form, shape, data in members:
            if len(shape) > lib.AC_MAX_RANK:
                raise invalid(
                    f"{name} has {len(shape)} dimensions; at most {lib.AC_MAX_RANK} are allowed"
                )
            yield {
                "port": port,
                "is_output": is_output,
                "type": dtype,
                "format": form,
                "rank": len(shape),
                "shape": shape,
                "data": ffi.NULL if data is None else ffi.from_buffer(data),
            }


def run_tiling(
    library: Path,
    operator_type: str,
    product: Product,
    is_deterministic: bool,
    inputs: Sequence[list[Member]],
    outputs: Sequence[list[Member]],
    attributes: Sequence[tuple[bytes, int]],
) -> Tiling:
    name = ffi.new("char[]", operator_type.encode())
    tensors = ffi.new(
        "struct ac_tensor[]", [*_described(inputs, False), *_described(outputs, True)]
    )
    values = ffi.new(
        "struct ac_attribute[]", [(ffi.from_buffer(data), n) for data, n in attributes]
    )
    call = ffi.new("struct ac_tiling_call *", [name, platform_figures(product), is_deterministic])
    call.tensors, call.tensor_count = tensors, len(tensors)
    call.attributes, call.attribute_count = values, len(values)
    entry = function_in(library, "aclnn_emu_tile")
    for crash in Run(product, 1, _SECONDS).run(entry, call, lambda address: None):
        history = [Party("stopped", Origin("tiling", crash.place.stack))]
        message, fix = f"its tiling {crash.text}", "correct the tiling function at that line"
        raise Failure(Status.INNER_TILING_ERROR, message, rules.OPERATOR_FAILED, history, fix)
    if call.has_failed:
        reason = ffi.buffer(call.message)[:].partition(b"\0")[0].decode(errors="replace")
        raise tiling_error(f"its tiling fails: {reason.strip()}")
    if not 0 < call.blocks <= MAX_BLOCKS:
        raise tiling_error(
            f"its tiling sets {call.blocks} blocks; SetBlockDim takes 1 to {MAX_BLOCKS}"
        )
    if call.workspace > _MAX_WORKSPACE:
        raise tiling_error(f"its tiling asks for a workspace of {call.workspace} bytes")
    return Tiling(ffi.buffer(call.data, call.size)[:], call.key, call.blocks, call.workspace)
