"""An operator that only moves or selects elements makes no use of the unwritten ones."""

import numpy as np
import pytest

import aclnn_emu


@pytest.fixture
def m():
    with aclnn_emu.Machine() as machine:
        yield machine


def fresh(m, *shape):
    return m.empty(shape, "float32")


def rules(m):
    return [each.rule for each in m.findings]


# From a [1, 2, 2] input and an output: the arguments, and the output's shape.
MOVES = {
    "InplaceCopy": (lambda x, out: (out, x), (1, 2, 2)),
    "Expand": (lambda x, out: (x, [3, 2, 2], out), (3, 2, 2)),
    "Flatten": (lambda x, out: (x, 1, out), (1, 4)),
    "Repeat": (lambda x, out: (x, [1, 1, 2], out), (1, 2, 4)),
    "DiagFlat": (lambda x, out: (x, 0, out), (4, 4)),
    "Cat": (lambda x, out: ([x, x], 0, out), (2, 2, 2)),
    "Stack": (lambda x, out: ([x], 0, out), (1, 1, 2, 2)),
    "ChunkCat": (lambda x, out: ([x], 0, 1, out), (1, 4)),
    "ConstantPadNd": (lambda x, out: (x, [1, 0], 0, out), (1, 2, 3)),
    "ReflectionPad1d": (lambda x, out: (x, [1, 0], out), (1, 2, 3)),
    "Permute": (lambda x, out: (x, [1, 0, 2], out), (2, 1, 2)),
    "Flip": (lambda x, out: (x, [1], out), (1, 2, 2)),
    "Roll": (lambda x, out: (x, [1], [1], out), (1, 2, 2)),
    "ChannelShuffle": (lambda x, out: (x, 2, out), (1, 2, 2)),
    "Slice": (lambda x, out: (x, 1, 0, 1, 1, out), (1, 1, 2)),
    "SliceV2": (lambda x, out: (x, [0], [1], [1], [1], out), (1, 1, 2)),
    "SplitTensor": (lambda x, out: (x, 2, 1, [out]), (1, 2, 2)),
    "SplitWithSize": (lambda x, out: (x, [2], 1, [out]), (1, 2, 2)),
    "ForeachCopy": (lambda x, out: ([x], [out]), (1, 2, 2)),
}


@pytest.mark.parametrize("name", MOVES)
def test_a_move_is_silent_and_the_use_of_its_result_is_not(m, name):
    arguments, shape = MOVES[name]
    m.call(name, *arguments(fresh(m, 1, 2, 2), out := fresh(m, *shape)))
    assert rules(m) == []
    m.call("Neg", out, fresh(m, *shape))
    assert rules(m) == ["memory.uninitialized"]


@pytest.mark.parametrize("is_selected", [False, True])
@pytest.mark.parametrize("name", ["SWhere", "Tril", "Triu"])
def test_a_selection_is_reported_only_if_it_keeps_an_unwritten_element(m, name, is_selected):
    x = fresh(m, 2, 2)
    arguments = {
        "SWhere": (np.array([is_selected, False]), x, np.ones(2, "f")),
        "Tril": (x, -1 if is_selected else -2),
        "Triu": (x, 1 if is_selected else 2),
    }
    m.call(name, *arguments[name], fresh(m, 2, 2))
    assert rules(m) == ["memory.uninitialized"] * is_selected


@pytest.mark.parametrize("name", ["InplaceTril", "InplaceTriu"])
def test_a_triangle_in_place_writes_its_zeros_and_leaves_the_rest_unwritten(m, name):
    m.call(name, x := fresh(m, 2, 2), 0)
    assert rules(m) == []
    m.call("Diag", x, 1 if name == "InplaceTril" else -1, fresh(m, 1))
    assert rules(m) == []
    m.call("Diag", x, 0, fresh(m, 2))
    assert rules(m) == ["memory.uninitialized"]


def test_an_unwritten_condition_is_reported(m):
    m.call("SWhere", m.empty(2, "bool"), np.ones(2, "f"), np.ones(2, "f"), fresh(m, 2))
    assert rules(m) == ["memory.uninitialized"]
