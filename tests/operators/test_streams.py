"""The checkers see the bytes that a scatter wrote, not the whole of its target."""

import numpy as np
import pytest
from operators.calls import dense, to_c
from support.library import Acl


def index_put(row):
    return "aclnnIndexPutImpl", [dense("INT64", [row, row - 5])], dense("INT8", 1), False, False


def quant_scatter(row):
    updates, scales = dense("FLOAT16", np.ones((2, 1, 32))), dense("FLOAT", np.ones(32))
    indices = dense("INT32", [[row, 0], [row + 4, 0]])
    return "aclnnInplaceQuantScatter", indices, updates, scales, None, 1, 2, 1


@pytest.mark.parametrize("scatter", [index_put, quant_scatter])
@pytest.mark.parametrize(("second_row", "rules"), [(1, []), (4, ["stream.race"])])
def test_two_streams_race_only_on_a_shared_row(schedule, scatter, second_row, rules):
    acl = Acl(schedule=schedule)
    target = dense("INT8", np.zeros((9, 1, 32))).describe(acl)
    calls = [
        (name, [to_c(acl, each) for each in arguments])
        for name, *arguments in (scatter(0), scatter(second_row))
    ]

    for name, arguments in calls:
        acl.launch(name, target, *arguments, stream=acl.make("aclrtCreateStream"))
    acl.ok("aclrtSynchronizeDevice")

    assert acl.rules == rules
