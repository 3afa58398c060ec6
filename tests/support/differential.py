"""Compares an operator, through the C ABI, with its counterpart in PyTorch.

The oracle gets the operator's inputs in order, floats widened to double, and returns its outputs.
Each case runs for every dtype of the first typed parameter, on dense and on strided tensors.
"""

import contextlib
import itertools
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import torch

from aclnn_emu._base.dtypes import Category, DType
from aclnn_emu._nn import blocks
from aclnn_emu._nn import parameters as kinds
from aclnn_emu._nn.conversion import numpy_type
from aclnn_emu._nn.generated import WRITE_DENSELY
from aclnn_emu._ops import all_operators
from support.library import Acl
from support.operands import SAME, Call, S, T, dtypes_of, mutations

__all__ = ["SAME", "S", "T", "differential", "oracle"]

# Relative to the expected value, plus as much again of the largest finite one (at most of 1).
TOLERANCES = {
    DType.BF16: 2**-7,
    DType.FLOAT16: 2**-10,
    DType.FLOAT: 1e-5,
    DType.COMPLEX64: 1e-5,
    DType.DOUBLE: 1e-11,
    DType.COMPLEX128: 1e-11,
}
_TESTABLE = [each for each in DType if each <= DType.BF16 and each.category < Category.OTHER]
ORACLES = {}


class Oracle(NamedTuple):
    name: str
    function: object
    cases: tuple
    dtypes: str = ""  # by default, all that the declaration allows
    skip: str = ""  # dtypes that PyTorch lacks
    outputs: tuple = ()  # a dtype name or a T for each output, or None for the usual
    slack: float = 1  # multiplies the tolerance
    signed_zeros: bool = True
    low: float = -3  # the range of the automatic cases
    high: float = 3
    soc: str = "950"
    warns: tuple = ()  # the rules that its cases must break


def oracle(name, function, *cases, **options):
    """A case is a tuple of the inputs. Without any, they derive from the declaration."""
    return Oracle(name, function, cases, **options)


def differential(*oracles):
    """A test of these operators, and of their in-place twins that have no oracle of their own."""
    named = {each.name: each for each in oracles}
    twins = {
        name: named[each.twin_of.name]._replace(name=name, outputs=())
        for name, each in all_operators().items()
        if each.twin_of and each.twin_of.name in named and name not in named
    }
    ORACLES.update(named | twins)

    @pytest.mark.parametrize(
        "subject", [pytest.param(each, id=each.name) for each in (*oracles, *twins.values())]
    )
    def test(subject):
        _test(subject)

    return test


def _automatic_cases(subject, operator):
    for shape, variant in (((3, 4), 0), ((2, 1, 5), 1), ((), 0), ((0, 3), 1), (None, 0)):
        if shape is None and not operator.may_alias:
            continue
        case, tensors = [], itertools.count()
        for parameter in operator.parameters:
            if isinstance(parameter, kinds.Input) and parameter.mode == kinds.Output.mode:
                continue
            if isinstance(parameter, kinds.Input):
                order = next(tensors)
                tensor = T(*shape or (), low=subject.low, high=subject.high)
                tensor = T(edges=order) if shape is None else tensor
                case.append([tensor, tensor] if parameter.is_list else tensor)
            else:
                case.append(_automatic_value(parameter, variant))
        yield tuple(case)


def _automatic_value(parameter, variant):
    choices = {
        kinds.Axis: (0, -1),
        kinds.Axes: ([0], [-1]),
        kinds.Bool: (False, True),
        kinds.DataType: (SAME, SAME),
        kinds.ScalarInput: (2, 1),
        kinds.ScalarInputList: ([2, 1], [1, 3]),
        kinds.Real: (0.5, 1.25),
    }
    assert type(parameter) in choices, f"give cases, since {parameter.name} has no automatic value"
    return choices[type(parameter)][variant]


def _for_torch(value):
    if isinstance(value, list):
        return list(map(_for_torch, value))
    if isinstance(value, DType):
        return _for_torch(np.zeros(1, numpy_type(value))).dtype
    if not isinstance(value, np.ndarray):
        return value
    is_floating = value.dtype.kind in "fV"
    wide = np.float64 if is_floating else np.complex128 if value.dtype.kind == "c" else value.dtype
    return torch.from_numpy(np.array(value, wide))


def _to_numpy(result):
    if isinstance(result, list | tuple):
        return list(map(_to_numpy, result))
    if isinstance(result, torch.Tensor):
        return result.detach().resolve_conj().numpy()
    return None if result is None else np.asarray(result)


def _compare(actual, expected, tolerance, signed_zeros, where):
    assert actual.shape == expected.shape, where
    with np.errstate(all="ignore"):
        expected = expected.astype(actual.dtype)
    if actual.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, where)
        return
    wide = np.complex128 if actual.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * min(scale, 1), True, where)
    if signed_zeros and wide is np.float64:
        zeros = (expected == 0) & (actual == 0)
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), where)


def _in_tiny_blocks():
    """So that small cases take the path of large tensors."""
    return mock.patch.object(blocks, "BLOCK_ELEMENTS", 5)


def _test(subject):
    operator, acl = all_operators()[subject.name], Acl(soc=subject.soc, checks="all,-product.*")
    typed = next(each for each in operator.parameters if isinstance(each, kinds.Input))
    allowed = [each for each in dtypes_of(typed, subject.soc) if each in _TESTABLE]
    names = [name for name in subject.dtypes.split() if DType[name] in allowed]
    names = names if subject.dtypes else [each.name for each in allowed]
    tested = [DType[name] for name in names if name not in subject.skip.split()]
    cases = subject.cases or tuple(_automatic_cases(subject, operator))
    calls = []
    for dtype, (number, case), is_strided in itertools.product(tested, enumerate(cases), (0, 1)):
        call = Call(operator, case, dtype, subject.soc, seed=number)
        if call.has_edges and dtype.category is Category.COMPLEX:
            continue  # libraries disagree on complex infinities
        results = subject.function(*_for_torch(call.inputs))
        expected = _to_numpy(results if len(call.output_parameters) > 1 else [results])
        if operator.twin_of and not call.fits_in_place(expected[0]):
            continue
        call.add_outputs(expected, subject.outputs)
        where = f"{subject.name}, {dtype}, case {number}, {'strided' if is_strided else 'dense'}"
        with _in_tiny_blocks() if is_strided else contextlib.nullcontext():
            outputs = list(call.run(acl, is_strided, where))
        for actual, wanted, own in outputs:
            tolerance = max(TOLERANCES.get(each, 0) for each in (own, *call.float_dtypes))
            signed_zeros = subject.signed_zeros and call.has_edges
            _compare(actual, wanted, tolerance * subject.slack, signed_zeros, where)
        calls.append(call)
    assert calls, "nothing was compared"
    # Every generated operator warns of the strided outputs above.
    usual = "writes it as if it were contiguous" if subject.name in WRITE_DENSELY else None
    others = {each["rule"] for each in acl.findings if not (usual and usual in each["message"])}
    assert others <= set(subject.warns) <= set(acl.rules), acl.findings
    _test_mutations(calls[0], subject.soc)


def _test_mutations(call, soc):
    """Phase 1 must refuse whatever the body cannot handle."""
    acl = Acl(soc=soc, checks="emulator.internal")
    for change, mutated in mutations(call):
        mutated.attempt(acl)
        assert acl.findings == [], f"{call.operator.name} with {change}"
