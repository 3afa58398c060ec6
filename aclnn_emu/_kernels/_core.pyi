"""Built by csrc/kernels/build.py; csrc/kernels/kernels.h declares what `lib` holds."""

from typing import Any, Protocol

from _cffi_backend import FFI

class _Library(Protocol):
    MAX_RANK: int
    CHUNK: int
    GROUP_STEP: int
    EXACT_DEPTH: int
    PUT_ASSIGN: int
    PUT_ASSIGN_CHECK: int
    PUT_ADD: int
    PUT_ADD_TO_TOTAL: int
    PUT_DONE: int
    PUT_OUT_OF_MEMORY: int
    SUM: int
    DIFFERENCE: int
    PRODUCT: int
    QUOTIENT: int

    def fill_uniform(self, job: FFI.CData, threads: int, /) -> None: ...
    def philox_blocks(
        self, seed: int, low: int, high: int, steps_high: bool, count: int, out: object, /
    ) -> None: ...
    def quant_scatter(self, job: FFI.CData, threads: int, /) -> None: ...
    def index_bounds(self, index: FFI.CData, threads: int, /) -> Any: ...
    def index_put(self, job: FFI.CData, threads: int, /) -> int: ...
    def convert_halves(
        self, of: int, to: int, source: object, count: int, out: object, /
    ) -> None: ...
    def look_up_halves(self, job: FFI.CData, threads: int, /) -> None: ...
    def combine_halves(self, job: FFI.CData, threads: int, /) -> None: ...
    def thin_product(self, job: FFI.CData, threads: int, /) -> None: ...
    def has_fast_products(self) -> bool: ...
    def use_instruction_set(self, choice: int, /) -> FFI.CData: ...

ffi: FFI
lib: _Library
