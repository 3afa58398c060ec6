"""Built from csrc/ascendc/engine; launch.h there declares what `lib` has."""

from typing import Any

ffi: Any
lib: Any
