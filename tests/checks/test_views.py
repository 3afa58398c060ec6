"""Views of one block race exactly when they share a byte."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.library import Acl

from aclnn_emu._base import footprint
from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.intervals import Intervals


def write_on_new_stream(acl, block, count, shape, strides, offset):
    source = acl.tensor(np.ones(shape, np.float32))[0]
    view = acl.describe(block, shape, "FLOAT", strides, offset, [count])
    acl.launch("aclnnCast", source, DType.FLOAT, view, stream=acl.make("aclrtCreateStream"))


@pytest.mark.parametrize("side", [4, 512])
@pytest.mark.parametrize(("offset", "rules"), [(1, []), (0, ["stream.race"])])
def test_two_streams_write_alternate_columns(side, offset, rules, schedule):
    acl, count = Acl(schedule=schedule), side * side
    block = acl.malloc(4 * count)
    for first in (0, offset):
        write_on_new_stream(acl, block, count, [side, side // 2], [side, 2], first)
    acl.ok("aclrtSynchronizeDevice")
    assert acl.rules == rules


def test_a_row_and_a_column_race_on_the_element_where_they_cross(schedule):
    acl = Acl(schedule=schedule)
    block = acl.malloc(4 * 64)
    write_on_new_stream(acl, block, 64, [8], [1], 2 * 8)
    write_on_new_stream(acl, block, 64, [8], [8], 5)
    acl.ok("aclrtSynchronizeDevice")
    assert [record["detail"].split(" of ")[0] for record in acl.findings] == [
        "both use bytes 84..88"
    ]


@pytest.mark.parametrize(("rows", "rules"), [([1, 3], []), ([1, 4], ["stream.race"])])
def test_scatters_race_only_on_the_rows_that_they_write(rows, rules, schedule):
    acl = Acl(schedule=schedule)
    table, values = (acl.tensor(np.ones((count, 8), np.float32))[0] for count in (6, 2))
    for chosen in ([0, 4], rows):
        indices = acl.tensor_list([acl.tensor(np.int64(chosen))[0]])
        stream = acl.make("aclrtCreateStream")
        acl.launch("aclnnIndexPutImpl", table, indices, values, False, False, stream=stream)
    acl.ok("aclrtSynchronizeDevice")
    assert acl.rules == rules


AXES = st.lists(st.tuples(st.integers(1, 4), st.integers(0, 24)), max_size=3)
VIEWS = st.tuples(st.integers(0, 24), st.sampled_from([1, 2, 4]), AXES)


@settings(max_examples=300)
@given(VIEWS, VIEWS)
def test_common_bytes_agree_with_listing_them(a, b):
    arguments, listed = [], []
    for start, itemsize, axes in (a, b):
        offsets = set(range(start, start + itemsize))
        for count, stride in axes:
            offsets = {offset + step * stride for offset in offsets for step in range(count)}
        listed.append(offsets)
        shape, strides = ([axis[part] for axis in axes] for part in range(2))
        arguments += [start, footprint.strided(itemsize, shape, strides)]
    shared = listed[0] & listed[1]
    expected = (min(shared), max(shared) + 1) if shared else None
    assert footprint.common_bytes(*arguments) == expected


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 20), st.integers(1, 8)), max_size=12))
def test_intervals_agree_with_a_set(changes):
    intervals, members = Intervals(), set()
    for adds, start, size in changes:
        (intervals.add if adds else intervals.remove)(start, start + size)
        (members.update if adds else members.difference_update)(range(start, start + size))
    assert {number for number in range(30) if intervals.meets(number, number + 1)} == members
    assert intervals.edges == sorted(set(intervals.edges))
    for _, start, size in reversed(changes):
        wanted = set(range(start + 1, start + 1 + size))
        assert intervals.covers(start + 1, start + 1 + size) == (wanted <= members)
        taken = intervals.take(start + 1, start + 1 + size)
        assert {number for each in taken for number in range(*each)} == wanted & members
        members -= wanted
        assert intervals.edges == sorted(set(intervals.edges))
