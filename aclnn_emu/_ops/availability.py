"""The one way to say that phase 1 refuses an operator on the other products."""

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._ops.old_kit import Arguments, Constraint

NOT_ALLOWED = "the product is {family}; allowed: {products}"


def only_on(
    products: str,
    message: str = "it exists only on {products}, not on {family}",
    status: Status = Status.PARAM_INVALID,
) -> Constraint:
    families = products.split()

    def rule(a: Arguments) -> None:
        if a.family not in families:
            raise Failure(status, message.format(products=", ".join(families), family=a.family))

    return rule
