"""What holds for every node: the product, its mode of overflow, and the marks of a signature."""

import ml_dtypes
import numpy as np
import pytest
from support.graphs import GraphError, run_node
from support.library import Acl

LARGE = np.float16([6e4, -6e4, 1])


@pytest.mark.parametrize(
    ("soc", "asks", "largest"),
    [("950", False, np.inf), ("A2", True, 65504), ("310P", False, 65504)],
)
def test_overflow_follows_the_saturation_mode(soc, asks, largest):
    acl = Acl(soc=soc)
    if asks:
        acl.ok("aclrtSetDeviceSatMode", 0)
    assert run_node(acl, "Add", LARGE, LARGE)[0].tolist() == [largest, -largest, 2]
    assert run_node(acl, "Muls", LARGE, value=2.0)[0].tolist() == [largest, -largest, 2]
    assert run_node(acl, "Neg", np.float16([np.inf]))[0] == -np.inf
    assert run_node(acl, "Fills", LARGE, value=np.inf)[0][0] == np.inf


@pytest.mark.parametrize("name", ["Abs", "Softsign"])  # one operator, and a chain in FLOAT
def test_dtypes_follow_the_product(name):
    with pytest.raises(GraphError, match="BF16"):
        run_node(Acl(soc="310P"), name, np.ones(2, ml_dtypes.bfloat16))


def test_a_type_runs_where_only_its_aclnn_function_is_missing():
    assert run_node(Acl(soc="A2"), "Square", np.float32([-3]))[0] == 9


X, W, B = (np.ones(shape, np.float32) for shape in [(1, 1, 1), (2, 4), 4])


@pytest.mark.parametrize(
    ("inputs", "attributes", "rule", "message"),
    [
        ([X, W, B], {"cell_clip": 2.0}, "emulator.unsupported", "cell_clip=2.0"),
        ([X, W, B, X], {}, "emulator.unsupported", 'the input "seq_length"'),
        ([X, W, B], {"gate_order": "oifj"}, "call.failed", "allowed: ijfo, ifjo"),
        ([W, W, B], {}, "call.failed", "allowed ranks: 3"),
    ],
)
def test_what_a_signature_excludes_is_refused_by_name(inputs, attributes, rule, message, acl):
    with pytest.raises(GraphError, match=message):
        run_node(acl, "DynamicRNN", *inputs, **attributes)
    assert acl.rules == [rule]


def test_an_image_in_a_tiled_format_is_refused(acl):
    with pytest.raises(GraphError, match="an image in the format NC1HWC0"):
        run_node(acl, "BNTrainingReduce", X[None], layout=3)
