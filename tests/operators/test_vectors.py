"""Known answers; the `how` of each case says where it comes from."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from operators import references
from operators.calls import FAULT, View, dense, run

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())


def decoded(name, value):
    if isinstance(value, list):
        return [decoded(name, each) for each in value]
    if not isinstance(value, dict):
        return float(value) if name in ("from", "to") else value
    data = [float(each) if isinstance(each, str) else each for each in value["data"]]
    buffer = np.resize(np.array(data, references.NUMPY_TYPES[value["dtype"]]), value["size"])
    return View(value["dtype"], buffer, value["shape"], value["strides"], value["offset"])


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["id"])
def test_case(case):
    arguments = [decoded(name, value) for name, value in case["args"].items()]
    expected = case["expect"]

    outcome = run(case["op"], *arguments, soc=case["product"], **case["setup"])

    assert outcome.status == (FAULT if expected.get("fault") else expected["status"])
    if "sha256" in expected:
        assert hashlib.sha256(arguments[0].buffer.tobytes()).hexdigest() == expected["sha256"]


@pytest.mark.parametrize("answer", VECTORS["philox"], ids=lambda answer: answer["key"][0])
def test_philox(answer):
    counter, key, output = (
        [int(word, 16) for word in answer[name]] for name in ("counter", "key", "output")
    )
    low, high, seed = (words[0] | words[1] << 32 for words in (counter, counter[2:], key))
    out = dense("FLOAT", np.zeros(4))
    # In mode 0 the offset tensor is the counter's low half, and is added to the high half.
    tensors = dense("UINT64", [seed]), dense("UINT64", [low])

    run("aclnnInplaceUniformTensor", out, 0.0, 1.0, *tensors, high - low, pytorch_random=0)

    assert (out.array * 2**23).tolist() == [word % 2**23 for word in output]
    halves = np.array([[low], [high]], np.uint64)
    assert references.philox(*halves, seed).ravel().tolist() == output
