"""The table of implemented runtime functions, under their C names."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

Handler = Callable[..., int | float | None]
H = TypeVar("H", bound=Handler)


class Function(NamedTuple):
    """A handler takes the Call and the C arguments. Returning None means success."""

    handler: Handler
    has_status: bool = True  # if not, a failure makes it return `on_failure`
    on_failure: int = 0


FUNCTIONS: dict[str, Function] = {}


def api(handler: H) -> H:
    """Marks a function that returns a status."""
    FUNCTIONS[handler.__name__] = Function(handler)
    return handler


def value_api(handler: H) -> H:
    """Marks a function that returns a pointer or a value, and 0 if it fails."""
    FUNCTIONS[handler.__name__] = Function(handler, has_status=False)
    return handler


def alias(name: str, handler: Handler) -> None:
    FUNCTIONS[name] = FUNCTIONS[handler.__name__]
