"""Kernels that the program launches itself. Ascend C is imported only when it does."""

from collections.abc import Sequence

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import get, put, read, read_text
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.calls import Call

_MAX_ARGUMENT_BYTES = 1 << 16


def launch_kernel(
    call: Call,
    name: str,
    blocks: int,
    stream: int,
    entry: int,
    arguments: bytes,
    pointers: Sequence[int],
    host_data: dict[int, bytes],
) -> None:
    from aclnn_emu._ascendc.direct_launches import DirectLaunch
    from aclnn_emu._ascendc.engine import MAX_BLOCKS

    if not 0 < blocks <= MAX_BLOCKS:
        message = f"{name} is launched on {blocks} blocks; allowed: 1 to {MAX_BLOCKS}"
        raise Failure(Status.RT_PARAM_INVALID, message)
    call.api = name  # findings and the trace tell of the kernel, by its own name
    task = DirectLaunch(call.machine, call, entry, blocks, arguments, pointers, host_data)
    call.stream(stream).enqueue(task)


@api(RUNTIME)
def LaunchKernel(
    call: Call,
    name: int,
    blocks: int,
    stream: int,
    entry: int,
    arguments: int,
    size: int,
    pointers: int,
    count: int,
) -> None:
    offsets = get(call, "pointers", pointers, f"{count}Q")
    copied = read(call, "arguments", arguments, size)
    launch_kernel(call, read_text(call, "name", name), blocks, stream, entry, copied, offsets, {})


@api(RUNTIME, is_query=True, may_fail=False)
def GetPlatform(call: Call, platform: int) -> None:
    from aclnn_emu._ascendc.cores import platform_figures

    figures = platform_figures(call.machine.product)
    put(call, "platform", platform, f"{len(figures)}q", *figures.values())
