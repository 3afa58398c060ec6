"""The shim makes the layouts of row-major tensors itself. They must be those that Python makes."""

import random
import struct

from aclnn_emu._base import shim
from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.layout import Layout, layout_of, layout_of_record, row_major

LENGTHS = (-1, 0, 1, 1, 1, 2, 3, 7, 2047, 2048, 32767, 32768, 1 << 31, 1 << 62)


def packed(numbers):
    return struct.pack(f"{len(numbers)}q", *numbers)


def fields(layout):
    pattern = layout.pattern
    named = {name: getattr(layout, name) for name in Layout.__slots__[:-1]}
    packing = type(layout.packing)
    return named | {"pattern": (pattern.run, pattern.extent, pattern.axes), "packing": packing}


def test_both_make_the_same():
    draw, by_shim = random.Random(0), 0
    for _ in range(3000):
        shape = tuple(draw.choices(LENGTHS, k=draw.randrange(5)))
        strides = [each % (1 << 62) for each in row_major(shape)]
        if strides and draw.random() < 0.2:
            strides[draw.randrange(len(shape))] += 1
        offset = draw.choice((0, 0, 5, -1, 1 << 55, 1 << 62))
        dtype, form = draw.choice([*DType, 99]), draw.choice((0, 2, 29))
        storage = packed(draw.choice((shape, (), (7,))))
        record = packed((len(shape), offset, dtype, form, *shape, *strides)) + storage
        expected = layout_of(packed(shape), packed(strides), offset, int(dtype), form, storage)
        assert fields(layout_of_record(record)) == fields(expected)
        by_shim += shim.row_major_layout(record) is not None
    assert by_shim > 500
