"""Every kind of finding. The ids are public: programs, reports and suppressions name them."""

import enum
from typing import NamedTuple


class Severity(enum.IntEnum):
    NOTE = 0
    WARNING = 1
    ERROR = 2

    def __str__(self) -> str:
        return self.name.lower()


class Rule(NamedTuple):
    id: str
    severity: Severity
    summary: str  # completes "The program ..."
    fix: str


RULES: dict[str, Rule] = {}


def _rule(rule_id: str, severity: Severity, summary: str, fix: str) -> Rule:
    RULES[rule_id] = Rule(rule_id, severity, summary, fix)
    return RULES[rule_id]


_NOTE, _WARNING, _ERROR = Severity

CALL_FAILED = _rule(
    "call.failed",
    _NOTE,
    "got a non-zero status",
    "correct the call as the message says, and check its status",
)
UNSUPPORTED = _rule(
    "emulator.unsupported",
    _ERROR,
    "used something that the emulator lacks",
    "avoid it under the emulator, or run this part on hardware",
)
INTERNAL = _rule(
    "emulator.internal",
    _ERROR,
    "met a fault in the emulator itself",
    "run again with --traceback, and report the message to the aclnn-emu project",
)
PRODUCT_UNLISTED = _rule(
    "product.unlisted",
    _WARNING,
    "named a product with --soc, and used an operator that the vendor's page and source deny it",
    "use another operator on this product, or confirm this one on the card",
)
PRODUCT_UNPORTABLE = _rule(
    "product.unportable",
    _WARNING,
    "named no product, and broke a published limit that only the 950 lifts",
    "keep to the limit, or say --soc 950 if the program is for that product alone",
)
OPERATOR_UNSPECIFIED = _rule(
    "operator.unspecified",
    _WARNING,
    "gave an operator arguments for which the vendor's documents promise no result",
    "keep to the documented form, or confirm the result on the card",
)
OPERATOR_FAILED = _rule(
    "operator.failed",
    _ERROR,
    "has an operator of its own that does not build, crashes, raises or returns the wrong shape",
    "correct the operator at that line, or the shapes that it declares",
)
HOST_ACCESS = _rule(
    "memory.host-access",
    _ERROR,
    "dereferenced a device address",
    "move the bytes with aclrtMemcpy, and use the copy in host memory",
)
NOT_DEVICE = _rule(
    "memory.not-device",
    _ERROR,
    "gave host memory where device memory is needed",
    "allocate with aclrtMalloc, and copy the data there with aclrtMemcpy",
)
OUT_OF_BOUNDS = _rule(
    "memory.out-of-bounds",
    _ERROR,
    "has a view, copy or fill that leaves the size that it allocated",
    "allocate enough; sizes of memory count bytes, while shapes, strides and offsets count "
    "elements",
)
USE_AFTER_FREE = _rule(
    "memory.use-after-free",
    _ERROR,
    "used a freed block, or freed one that queued work uses",
    "free a block only after synchronising the last work that uses it",
)
INVALID_FREE = _rule(
    "memory.invalid-free",
    _ERROR,
    "freed twice, or freed an interior or foreign pointer",
    "free each block once, by the pointer that its allocation gave, with the matching function",
)
MISALIGNED = _rule(
    "memory.misaligned",
    _WARNING,
    "gave a tensor an address that is no multiple of its element's size",
    "count an offset in bytes when adding it to a pointer, or give it to aclCreateTensor",
)
UNINITIALIZED = _rule(
    "memory.uninitialized",
    _WARNING,
    "computed with bytes that nothing wrote, or downloaded only such bytes",
    "write them first, with aclrtMemcpy, aclrtMemset or an operator",
)
OVERLAP = _rule(
    "memory.overlap",
    _WARNING,
    "has an output or workspace that overlaps another operand unsafely",
    "give it memory of its own",
)
COPY_KIND = _rule(
    "memory.copy-kind",
    _WARNING,
    "named a direction that contradicts the pointers",
    "name the true direction, and check that the destination comes first",
)
PEER_ACCESS = _rule(
    "memory.peer-access",
    _WARNING,
    "used one device's memory from another without peer access",
    "allocate on the device that does the work, or call aclrtDeviceEnablePeerAccess first",
)
MISSING_SYNC = _rule(
    "stream.missing-sync",
    _ERROR,
    "touched, from the host or by a synchronous call, bytes that queued work uses",
    "call aclrtSynchronizeStream on that stream first",
)
RACE = _rule(
    "stream.race",
    _ERROR,
    "has unordered tasks on the same bytes, one of them writing",
    "record an event after the first task, and make the other stream wait for it",
)
DEADLOCK = _rule(
    "stream.deadlock",
    _ERROR,
    "waits in a closed cycle, or with every thread blocked in the emulator",
    "queue the record that the wait needs, ahead of anything that depends on the wait",
)
COLLECTIVE_MISMATCH = _rule(
    "collective.mismatch",
    _ERROR,
    "has ranks that disagree on a collective's operation, order, count, dtype, reduction or root",
    "make every rank call the same collectives, in the same order and with matching arguments",
)
RANK_LOST = _rule(
    "collective.rank-lost",
    _ERROR,
    "has a rank that exited, crashed or destroyed its communicator while others needed it",
    "find why that rank left early, or which call it skipped",
)
WORKSPACE_TOO_SMALL = _rule(
    "workspace.too-small",
    _ERROR,
    "gave phase 2 less than phase 1 asked for, by size argument or by allocation",
    "allocate the size that phase 1 returns; hardware may ask for none here, but any release "
    "or shape may change that",
)
EXECUTOR_REUSED = _rule(
    "executor.reused",
    _ERROR,
    "ran or destroyed a consumed executor",
    "call phase 1 again for each run, or call aclSetAclOpExecutorRepeatable right after it",
)
EXECUTOR_MISMATCH = _rule(
    "executor.mismatch",
    _ERROR,
    "gave phase 2 another operator's executor",
    "pass each executor to the operator whose phase 1 made it",
)
HANDLE_INVALID = _rule(
    "handle.invalid",
    _ERROR,
    "used a destroyed handle, or one of another kind",
    "check the order of the arguments, and destroy each handle once, after its last use",
)
INDEX_OUT_OF_RANGE = _rule(
    "index.out-of-range",
    _ERROR,
    "indexed outside a tensor",
    "keep every index in range; drop padding and placeholder values before the call",
)
INDEX_DUPLICATE = _rule(
    "index.duplicate",
    _WARNING,
    "wrote different values to one place, in an order that hardware does not fix",
    "remove the duplicates, accumulate, or turn on ACL_OPT_DETERMINISTIC",
)
KERNEL_GM_OVERRUN = _rule(
    "kernel.gm-overrun",
    _ERROR,
    "has a kernel that writes outside an allocation and its padding",
    "shorten the last core's share or the last tile, and write a tail with DataCopyPad",
)
KERNEL_GM_OVERREAD = _rule(
    "kernel.gm-overread",
    _WARNING,
    "has a kernel that reads outside an allocation and its padding",
    "shorten the last core's share or the last tile, and read a tail with DataCopyPad",
)
KERNEL_UB_OUT_OF_RANGE = _rule(
    "kernel.ub-out-of-range",
    _ERROR,
    "has a kernel that touches bytes beyond the unified buffer",
    "use smaller tiles, and check the call's count, offset and strides",
)
KERNEL_UB_EXHAUSTED = _rule(
    "kernel.ub-exhausted",
    _WARNING,
    "has a kernel that sets up more buffers than the unified buffer holds",
    "use smaller tiles; a queue takes its length once for each of its buffers",
)
KERNEL_MISALIGNED = _rule(
    "kernel.misaligned",
    _ERROR,
    "has a kernel that gives a vector call or a copy an operand that is not aligned",
    "start operands at a multiple of 32 bytes; an index counts elements",
)
KERNEL_BUFFER_OVERRUN = _rule(
    "kernel.buffer-overrun",
    _WARNING,
    "has a kernel that writes past one buffer, into the next",
    "InitBuffer counts bytes, while indices and vector calls count elements",
)
KERNEL_BUFFER_OVERREAD = _rule(
    "kernel.buffer-overread",
    _NOTE,
    "has a kernel that reads past one buffer, into the next",
    "InitBuffer counts bytes, while indices and vector calls count elements",
)
KERNEL_NO_BUFFER = _rule(
    "kernel.no-buffer",
    _ERROR,
    "has a kernel that takes a tensor from a queue that has none to give, or uses one without "
    "InitBuffer",
    "call InitBuffer first, and then AllocTensor, EnQue, DeQue and FreeTensor for each tile",
)
KERNEL_QUEUE_MISUSE = _rule(
    "kernel.queue-misuse",
    _WARNING,
    "has a kernel that uses a freed tensor, gives a queue another's tensor, or exceeds a "
    "queue's depth",
    "free each tensor once, after its last use, to the queue that it came from",
)
KERNEL_TENSOR_LEAK = _rule(
    "kernel.tensor-leak",
    _NOTE,
    "has a kernel that ends with a tensor that it has not freed",
    "call FreeTensor after the tensor's last use",
)
KERNEL_UNWRITTEN_OUTPUT = _rule(
    "kernel.unwritten-output",
    _WARNING,
    "has a kernel that leaves bytes of an output that nothing has ever written",
    "have tiling cover the elements that remain after dividing among cores and tiles",
)
KERNEL_RACE = _rule(
    "kernel.race",
    _WARNING,
    "has a kernel that writes different values to the same bytes from two blocks, with nothing "
    "to order them",
    "give each block its own bytes, or use SetAtomicAdd, or put SyncAll between the writes",
)
KERNEL_DROPPED_TAIL = _rule(
    "kernel.dropped-tail",
    _WARNING,
    "has a kernel that gives DataCopy or Compare a count that the call rounds down",
    "round the count up, or copy with DataCopyPad, which counts bytes",
)
KERNEL_PRODUCT_LIMIT = _rule(
    "kernel.product-limit",
    _WARNING,
    "has a kernel that gives a call a dtype or a size that the product does not take",
    "Cast to half or float first, or split the copy",
)
KERNEL_BARRIER = _rule(
    "kernel.barrier",
    _ERROR,
    "has a kernel that waits in SyncAll for blocks that never arrive",
    "have every block reach SyncAll, and launch no more blocks than there are cores",
)
KERNEL_CRASH = _rule(
    "kernel.crash",
    _ERROR,
    "has a kernel that crashes, traps or fails an assertion",
    "correct the kernel at that line; gdb stops there",
)
KERNEL_TIMEOUT = _rule(
    "kernel.timeout",
    _ERROR,
    "has a kernel that does not end in time",
    "check the loop's condition; if the kernel is only slow, raise --kernel-seconds",
)
PRECISION_OVERFLOW = _rule(
    "precision.overflow",
    _WARNING,
    "chose a cubeMathType that turns finite inputs into infinities",
    "pass cubeMathType 0 to keep the dtype, or scale the inputs",
)
NON_FINITE = _rule(
    "precision.non-finite",
    _WARNING,
    "ran an operator that made the first infinity or NaN from finite inputs",
    "scale or clamp the inputs, or compute in a dtype with a wider range",
)
MEMORY_LEAK = _rule(
    "memory.leak",
    _WARNING,
    "ended with live blocks",
    "free every block, on error paths too, before resetting the device",
)
HANDLE_LEAK = _rule(
    "handle.leak",
    _WARNING,
    "ended with live descriptors, executors, streams or events",
    "destroy every handle, on error paths too; a list destroys its members, and phase 2 its "
    "executor",
)
RESOURCE_ORDER = _rule(
    "resource.order",
    _WARNING,
    "used the API before aclInit, or released things after their device or aclFinalize",
    "call aclInit first; at the end release everything, then reset the device, then call "
    "aclFinalize",
)
FAULT_UNFIRED = _rule(
    "fault.unfired",
    _ERROR,
    "never made the call that --fault was to fail",
    "check the function's name and the call's number; the error path went untested",
)
