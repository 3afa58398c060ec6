"""What phase 1 does to the caller's descriptors."""

from collections.abc import Sequence

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Finding, Party
from aclnn_emu._nn.descriptors import Descriptor, Tensor
from aclnn_emu._nn.plans import Plan
from aclnn_emu._runtime.blocks import WRITE
from aclnn_emu._runtime.calls import Call


def rewrite(call: Call, plan: Plan, descriptors: Sequence[Descriptor]) -> None:
    """A card's side effect on an input is only noted, so that a second call can be told of it."""
    tensors = (each for each in descriptors if isinstance(each, Tensor))
    pairs = list(zip(tensors, plan.operands, strict=True))
    if plan.redescribed:
        next(each for each, operand in pairs if operand.mode & WRITE).layout = plan.redescribed
    for tensor, operand in pairs:
        if effect := plan.rewritten.get(operand.name):
            earlier = getattr(tensor, "rewritten_by", None)
            if earlier and earlier.api == call.api:
                message = f"{call.api}: {operand.name} has served before, and a card then {effect}"
                history = [Party("called", call), Party("called", earlier, "the earlier call")]
                fix = "create this descriptor anew for each call"
                call.machine.report(Finding(rules.OPERATOR_UNSPECIFIED, message, history, fix=fix))
            tensor.rewritten_by = call
