"""An operator's task on a stream: runs its body on views of device memory."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.arrays import Array, Offsets
from aclnn_emu._base.findings import Failure, Finding, Party
from aclnn_emu._base.footprint import Pattern, strided
from aclnn_emu._base.rules import Rule
from aclnn_emu._base.status import Status
from aclnn_emu._nn.plans import Operand, Plan
from aclnn_emu._nn.quiet import quietly
from aclnn_emu._runtime.blocks import READ, UPDATE, WRITE, Access, BlockKind, prepare_to_fill
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.queues import TaskQueue
from aclnn_emu._runtime.tasks import Work

# A scatter into more windows than this does not list them for the checker.
MAX_WINDOWS = 1 << 16

_window = functools.lru_cache(maxsize=1024)(strided)


def _varied(count: int, dtype: np.dtype[Any]) -> Array:
    """As any float they are finite and above 1: a cast keeps them, and a factor of 0 hides them.

    If wider than a byte they differ, or else weights that sum to 0 would hide them too.
    """
    draws = np.random.default_rng(0).integers(33, size=(count, dtype.itemsize), dtype=np.uint8)
    data = 2 * draws + 1  # odd, so a cast that keeps only low bits gives no 0
    data[:, 3::4] = data[:, -1] = 0x41  # the sign and exponent, of a real part too
    return data.view(dtype)[:, 0]


def device_error(message: str, rule: Rule = rules.INDEX_OUT_OF_RANGE) -> Failure:
    """What a body raises where hardware would stop; the next synchronisation returns it."""
    return Failure(Status.RT_VECTOR_CORE_EXCEPTION, message, rule)


class Launch(Work):
    """One run of a plan on a stream. A body that takes `launch` talks to the checkers through it.

    It holds an array for each of the plan's operands. A captured launch is performed many times,
    so what a body narrows lasts only for one `perform`.
    """

    __slots__ = (
        "_call",
        "plan",
        "_arrays",
        "_aliased",
        "_touched",
        "shapes",
        "has_finished",
    )

    def __init__(
        self,
        call: Call,
        plan: Plan,
        arrays: list[Array],
        accesses: list[Access],
        aliased: Sequence[str],
    ) -> None:
        self.origin = self._call = call
        self.accesses = accesses
        self.plan = plan
        self._arrays = arrays
        self._aliased = aliased  # inputs that may share bytes with an output
        self._touched: list[Access] | None = None
        self.shapes: dict[str, tuple[int, ...]] = {}  # of the outputs that depend on data

    @property
    def machine(self) -> Machine:
        return self._call.machine

    @property
    def threads(self) -> int:
        return self._call.machine.settings.threads

    def tensors(self) -> Iterable[tuple[Operand, Array]]:
        return zip(self.plan.operands, self._arrays, strict=True)

    def wants(self, rule: Rule) -> bool:
        """Whether a finding under the rule would be shown; if not, a body need not look."""
        return rule.id in self._call.machine.settings.checks

    def warn(self, rule: Rule, message: str) -> None:
        history = [Party("called", self.origin)]
        with self._call.machine.lock:  # a long launch runs without it
            self._call.machine.report(Finding(rule, f"{self.origin.api}: {message}", history))

    def warn_of_product(self, message: str) -> None:
        """For a documented call that one product's kernel gets wrong, if the user chose that."""
        if self._call.machine.settings.names_product:
            self.warn(rules.OPERATOR_UNSPECIFIED, message)

    def narrow(
        self,
        name: str,
        starts: Offsets | None,
        shape: Iterable[int] = (),
        byte_strides: Iterable[int] = (),
        *,
        itemsize: int = 1,
        reads: bool = False,
    ) -> None:
        """Says that only equal windows of an operand were used: if an output, perhaps read too.

        `starts` are their byte offsets from the view's first element, or None if there are more
        than MAX_WINDOWS of them.
        """
        touched = self._touched = self._touched or list(self.accesses)
        for position, whole in enumerate(touched):  # noqa: B007
            if whole.name == name:
                break
        else:
            return  # an empty tensor
        mode = READ if whole.mode == READ else UPDATE if reads else WRITE
        if starts is not None and starts.size and name in self.plan.packed:
            starts = None  # offsets in the unpacked array say nothing about the device
        if starts is None or starts.size > MAX_WINDOWS:
            touched[position] = Access(whole.block, whole.start, whole.pattern, mode, name, False)
        elif not starts.size:
            del touched[position]
        else:
            window = _window(itemsize, tuple(shape), tuple(byte_strides))
            lowest = int(starts.min()) if starts.size > 1 else starts.item()
            if starts.size > 1:
                window = Pattern(window.run, window.axes, starts.ravel() - lowest)
            touched[position] = Access(whole.block, whole.start + lowest, window, mode, name)

    def set_touched(self, accesses: list[Access]) -> None:
        """For a body that knows just which bytes it has used."""
        self._touched = accesses

    def unused(self, *names: str) -> None:
        """Says that these operands were neither read nor written."""
        self._touched = [each for each in self._touched or self.accesses if each.name not in names]

    def affected_by(self, inputs: Mapping[str, Array]) -> dict[str, Array] | None:
        """By output, the elements that depend on those marked in the inputs; None if unknown.

        It runs the body twice more, on copies, with different bytes in the marked elements.
        """
        first, second = (self._trial(inputs, filler) for filler in (np.zeros, _varied))
        if first is None or second is None:
            return None
        differences = {name: first[name] != second[name] for name in first}
        return {name: each for name, each in differences.items() if each.any()}

    def _trial(
        self, inputs: Mapping[str, Array], filler: Callable[[int, np.dtype[Any]], Array]
    ) -> dict[str, Array] | None:
        """The bits of each output."""
        arrays, results = [], {}
        for operand, array in self.tensors():
            if operand.name in inputs or operand.mode & WRITE:
                array = array.copy()
            if operand.name in inputs:
                marked = inputs[operand.name]
                array[marked] = filler(int(np.count_nonzero(marked)), array.dtype)
            if operand.mode & WRITE:
                results[operand.name] = array.view(f"V{array.itemsize}")
            arrays.append(array)
        try:
            _Trial(self._call, self.plan, arrays, list(self.accesses), self._aliased).perform()
        except Exception:  # a body may refuse the filler, or the copies may not fit in memory
            return None
        return results

    def perform(self, queue: TaskQueue | None = None) -> Sequence[Access] | None:
        arrays = self._arrays
        if self._aliased:
            arrays = [
                array.copy() if operand.name in self._aliased else array
                for array, operand in zip(arrays, self.plan.operands, strict=True)
            ]
        self._touched, self.has_finished = None, False
        if run := self.plan.run:
            try:
                if self.plan.is_long and queue and not self._uses_host_pages():
                    prepare_to_fill(self.accesses)
                    with self._call.machine.scheduler.unlocked(queue, self):
                        quietly(run, self, arrays)
                else:
                    quietly(run, self, arrays)
            except Failure as failure:
                if failure.status is Status.RT_VECTOR_CORE_EXCEPTION:
                    failure.status = self._call.machine.product.chip.core_exception
                raise
        self.has_finished = True
        return self._touched

    def _uses_host_pages(self) -> bool:
        """Another thread's copy could have the checkers protect them."""
        return any(access.block.kind is BlockKind.MAPPED_HOST for access in self.accesses)


class _Trial(Launch):
    """A run on made-up data, which is no cause for a finding."""

    __slots__ = ()

    def wants(self, rule: Rule) -> bool:
        return False

    def warn(self, rule: Rule, message: str) -> None:
        pass
