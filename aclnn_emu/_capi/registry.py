"""The table of implemented runtime functions, under their C names."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import Layer, Traits

Handler = Callable[..., int | float | None]
H = TypeVar("H", bound=Handler)


class Function(NamedTuple):
    """A handler takes the Call and the C arguments. Returning None means success."""

    handler: Handler
    traits: Traits


FUNCTIONS: dict[str, Function] = {}


class Declaration:
    """Decorates a handler that has its C function's name, or defines one under a given name."""

    def __init__(self, traits: Traits) -> None:
        self.traits = traits

    def __call__(self, handler: H) -> H:
        self.define(handler.__name__, handler)
        return handler

    def define(self, name: str, handler: Handler) -> None:
        if name in FUNCTIONS:
            raise ValueError(f"{name} is defined twice")
        FUNCTIONS[name] = Function(handler, self.traits)


def api(
    layer: Layer,
    *,
    on_failure: int | None = None,
    may_fail: bool | None = None,
    typical_failure: Status | None = None,
    releases: bool = False,
    waits: bool = False,
    needs_init: bool | None = None,
    is_query: bool = False,
    is_probe: bool = False,
    is_fleeting: bool = False,
    describes: bool = False,
) -> Declaration:
    """Declares a C function. `Traits` explains the arguments."""
    if may_fail is None:
        may_fail = on_failure is None and not releases
    if needs_init is None:
        needs_init = layer.needs_init and not is_query
    typical = typical_failure or layer.typical_failure
    flags = may_fail, releases, waits, needs_init, is_query, is_probe, is_fleeting, describes
    return Declaration(Traits(layer, typical, on_failure, *flags))


def alias(name: str, handler: Handler) -> None:
    """Another C name for a declared handler, with the same traits."""
    Declaration(FUNCTIONS[handler.__name__].traits).define(name, handler)
