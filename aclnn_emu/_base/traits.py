"""What a C function declares about itself. Nothing is inferred from a function's name."""

from typing import NamedTuple

from aclnn_emu._base.status import Status


class Layer(NamedTuple):
    """One of the vendor's libraries. Its functions share their statuses."""

    success: str  # how C spells 0
    bad_pointer: Status
    internal_error: Status  # for a fault in the emulator
    typical_failure: Status
    needs_init: bool = False


ACL = Layer("ACL_SUCCESS", Status.INVALID_PARAM, Status.INTERNAL_ERROR, Status.INTERNAL_ERROR)
RUNTIME = ACL._replace(typical_failure=Status.RT_INTERNAL_ERROR, needs_init=True)
ACLNN = Layer("ACLNN_SUCCESS", Status.PARAM_INVALID, Status.INNER, Status.INNER)
GRAPH = Layer("ge::SUCCESS", Status.PARAM_INVALID, Status.INTERNAL_ERROR, Status.GRAPH_FAILED)
HCCL = Layer("HCCL_SUCCESS", Status.HCCL_E_PTR, Status.HCCL_E_INTERNAL, Status.HCCL_E_INTERNAL)
# The emulator's own test interface.
TESTING = ACLNN._replace(success="ACL_SUCCESS")


class Traits(NamedTuple):
    """Every Call carries those of its function."""

    layer: Layer
    # What an injected fault returns, unless the user names a status.
    typical_failure: Status
    # None if the result is a status. Otherwise it is a value, and this one after a failure.
    on_failure: int | None = None
    # A sound call can fail on hardware, and its caller can do something about it.
    may_fail: bool = True
    # It gives something back, even when made to fail, and succeeds after the emulator has ended.
    releases: bool = False
    # It blocks until queued work is done, even when made to fail, unless by a timeout.
    waits: bool = False
    # It belongs between aclInit and aclFinalize.
    needs_init: bool = False
    # It only answers a question: it needs no aclInit, and leaves no device state behind.
    is_query: bool = False
    # It asks whether the thread has a device, so the answer no is not the thread's last error.
    is_probe: bool = False
    # Nothing names the call once it has succeeded, so its stack is taken only if it fails.
    is_fleeting: bool = False
    # It makes or ends a descriptor. For torch_npu, the operator's own calls have the same lines.
    describes: bool = False
    # It is an operator's second phase.
    is_launch: bool = False
    # It queues an operation of HCCL.
    is_collective: bool = False

    @property
    def has_status(self) -> bool:
        return self.on_failure is None

    @property
    def may_fail_on_device(self) -> bool:
        return self.is_launch or self.is_collective


FIRST_PHASE = Traits(ACLNN, Status.PARAM_INVALID)
SECOND_PHASE = Traits(ACLNN, Status.RUNTIME_ERROR, is_launch=True)
# Of a function that a header declares and no handler implements. Each call fails as it is.
UNIMPLEMENTED = Traits(RUNTIME, Status.RT_INTERNAL_ERROR, may_fail=False)
