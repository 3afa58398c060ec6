"""Gives checks the status with which an entry point reports a refusal of its tiling."""

from aclnn_emu._ops import kit


def as_steps(*checks: kit.Function) -> list[kit.Step]:
    return [each if isinstance(each, kit.Step) else kit.provide((), each) for each in checks]


def reported_as(status: kit.Status, *checks: kit.Function) -> list[kit.Step]:
    """The same checks, with this status in place of 161002."""

    def moved(step: kit.Step) -> kit.Step:
        def check(*arguments: object, **keywords: object) -> object:
            try:
                return step.function(*arguments, **keywords)
            except kit.Failure as failure:
                if failure.status != kit.Status.PARAM_INVALID:
                    raise
                raise failure.with_status(status) from None

        return step._replace(function=check)

    return [*map(moved, as_steps(*checks))]


def in_kernel(*checks: kit.Function) -> list[kit.Step]:
    """For an entry point that takes the refusal for a null result, 561103."""
    return reported_as(kit.Status.INNER_NULLPTR, *checks)
