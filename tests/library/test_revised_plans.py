"""A call that differs from an earlier one only in its numbers or lengths reuses that one's plan."""

import itertools

import numpy as np
import pytest
from support.error_cases import TABLES, Caller, _array, _numbers, read
from support.headers import operator_parameters

from aclnn_emu._nn import revisions
from aclnn_emu._nn.operators import Operator

X, Y = np.array([1, 2, 3], np.float32), np.array([10, 20, 40], np.float32)
NUMBER_TYPES = ("aclScalar *", "double", "float", "int64_t", "uint64_t")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_each_alpha_gives_its_own_sum(acl, dtype):
    (x, _), (y, _), (out, at) = (acl.tensor(each.astype(dtype)) for each in (X, Y, X))
    for alpha in (2, 3, 0.5, 1, -4, 0, 3, 2):
        assert acl.run("aclnnAdd", x, y, acl.scalar(np.float32(alpha)), out) == 0
        assert acl.download(at, 3, dtype).tolist() == (X + alpha * Y).tolist()


def test_a_scalar_of_another_dtype_is_checked_again(acl):
    (x, _), (out, _) = (acl.tensor(X.astype(np.int32)) for _ in range(2))
    factors = (*map(np.int64, (2, 3, 4)), np.float32(2.5), np.int64(5))
    statuses = [acl.prepare("aclnnMuls", x, acl.scalar(each), out)[0] for each in factors]
    assert statuses == [0, 0, 0, 161002, 0]


def test_waiting_executors_keep_their_numbers(acl):
    (x, _), (out, at), workspace = acl.tensor(X), acl.tensor(X), acl.malloc(4096)
    prepared = {
        n: acl.prepare("aclnnMuls", x, acl.scalar(np.float32(n)), out) for n in range(5, 10)
    }
    for factor, (_, size, handle) in prepared.items():
        acl.ok("aclnnMuls", workspace, size, handle, None)
        acl.ok("aclrtSynchronizeStream", None)
        assert acl.download(at, 3, np.float32).tolist() == (factor * X).tolist()


def test_a_bad_number_is_refused_after_good_ones(acl):
    out, _ = acl.tensor(X)
    statuses = [
        acl.prepare("aclnnInplaceUniform", out, low, 9.0, 1, 0)[0] for low in (1, 2, 3, 10, 4)
    ]
    assert statuses == [0, 0, 0, 161002, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_each_length_gives_its_own_sum(acl, dtype):
    for rows, columns in ((2, 3), (4, 5), (7, 2), (3, 3), (5, 1), (60, 70), (90, 80), (4, 5)):
        x, y = np.arange(rows * columns).reshape(rows, -1) % 99, np.arange(columns)
        (self, _), (other, _), (out, at) = (acl.tensor(each.astype(dtype)) for each in (x, y, x))
        assert acl.run("aclnnAdd", self, other, acl.scalar(np.float32(1)), out) == 0
        assert acl.download(at, x.shape, dtype).tolist() == (x + y).tolist()


def test_bad_lengths_are_refused_after_good_ones(acl):
    def status(*lengths):
        tensors = (acl.tensor(np.ones(each, np.float32))[0] for each in lengths)
        return acl.prepare("aclnnMul", *tensors)[0]

    lengths = (2, 2, 2), (3, 3, 3), (4, 4, 4), (4, 5, 4), (5, 5, 4), (1, 6, 6), (6, 6, 1)
    assert [status(*each) for each in lengths] == [0, 0, 0, 161002, 161002, 0, 161002]


def test_the_checks_do_not_run_again_for_a_new_length(acl, monkeypatch):
    planned, plan = [], Operator.plan
    monkeypatch.setattr(Operator, "plan", lambda *rest: planned.append(rest) or plan(*rest))
    _forget_plans()
    for length in range(2, 12):
        x, _ = acl.tensor(np.ones(length, np.float32))
        assert acl.run("aclnnMul", x, x, x) == 0
    assert len(planned) == 2


class _Runner(Caller):
    """Runs a case on data that lets every number show in the result."""

    def outcome(self, case):
        acl, self.blocks = self.acl, []
        arguments = [
            self._argument(c_type, case.arguments.get(name), True)
            for name, c_type in operator_parameters()[case.operator].items()
        ]
        status, size, handle = acl.prepare(case.operator, *arguments)
        if status:
            return status
        getattr(acl, case.operator)(size and acl.malloc(size), size, handle, None)
        if status := acl.aclrtSynchronizeStream(None):
            self._start()
            return status
        return size, [acl.download(*each, np.uint8).tobytes() for each in self.blocks]

    def _tensor(self, parts, with_data):
        if "FLOAT" in parts["dtype"] or parts["dtype"] == "BF16":
            parts = {"values": "0.5,-1.25,2,0.75,3", **parts}
        return super()._tensor(parts, with_data)

    def _upload(self, array):
        self.blocks.append((super()._upload(array), array.nbytes))
        return self.blocks[-1][0]


def _shifted(text, step):
    dtype, _, value = (text or "0").rpartition(":")
    (number,) = _numbers(value)
    number += step / 8 if isinstance(number, float) or "FLOAT" in dtype else 4 * step
    return f"{dtype}:{_array(dtype, number).item() + 0}" if dtype else str(number)


def _is_small(case):
    tensors = (each for each in case.arguments.values() if isinstance(each, dict))
    return all(0 < np.prod(_numbers(each["shape"])) < 2000 for each in tensors)


def _first_valid_calls(table):
    seen = set()
    for case in read(table):
        if not case.status and case.operator not in seen and _is_small(case):
            seen.add(case.operator)
            yield case


def _stretched(tensor, factor, extra):
    if not isinstance(tensor, dict):
        return tensor
    lengths = (each if each == 1 else factor * each + extra for each in _numbers(tensor["shape"]))
    return tensor | {"shape": str([*lengths]).replace(" ", "")}


def _with_new_lengths(table):
    """Doubling keeps most calls valid, and the last change breaks most rules of sizes."""
    for case in _first_valid_calls(table):
        tensors = [each for each in case.arguments.values() if isinstance(each, dict)]
        if all(len(_numbers(x["shape"])) < 5 and "strides" not in x for x in tensors):
            yield [
                case._replace(
                    arguments={name: _stretched(x, *how) for name, x in case.arguments.items()}
                )
                for how in ((1, 0), (2, 0), (1, 1))
            ]


def _with_new_numbers(table):
    """Thrice for each number."""
    for case in _first_valid_calls(table):
        for name, c_type in operator_parameters()[case.operator].items():
            given = case.arguments.get(name)
            if c_type.removeprefix("const ") in NUMBER_TYPES and (given or "*" not in c_type):
                changes = ({name: _shifted(given, step)} for step in range(3))
                yield [case._replace(arguments=case.arguments | each) for each in changes]


def _forget_plans():
    revisions.known_plans.clear()
    revisions._drafts.clear()
    revisions._templates.clear()


@pytest.mark.parametrize("changes", [_with_new_numbers, _with_new_lengths])
@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.stem)
def test_no_outcome_depends_on_the_calls_before(table, changes):
    runs = changes(table) if table.stem != "distributed" else ()
    for soc, group in itertools.groupby(runs, lambda calls: calls[0].soc):
        runner = _Runner(soc)
        for calls in group:
            _forget_plans()
            _, second, third, again = map(runner.outcome, (*calls, calls[1]))
            _forget_plans()
            assert (third, again) == (runner.outcome(calls[2]), second), calls[2]
