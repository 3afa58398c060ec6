"""A mistaken declaration is refused when it is made, and a wrong result when it is stored."""

import numpy as np
import pytest
from support.library import Acl

from aclnn_emu._ops import all_operators, kit
from aclnn_emu._ops.kit import Input, Output, op

X, OUT = Input("x"), Output("out", shape="x")


@pytest.mark.parametrize(
    ("parameters", "options", "named"),
    [
        ((X, X, OUT), {}, "name of x is taken"),
        ((X,), {}, "needs an Output"),
        ((X, Output("out", shape="slef")), {}, "'slef'"),
        ((X, kit.Axis("dim"), OUT), {}, "unknown tensor 'self'"),
        ((X, OUT), {"wdens": False}, "unknown option 'wdens'"),
        ((X, OUT), {"products": "A4"}, "unknown product 'A4'"),
        ((X, OUT), {"checks": [kit.same_dtype("x", "otu")]}, "'otu'"),
        ((X, OUT), {"checks": [lambda late: 0, kit.provide("late", lambda: 0)]}, "'late'"),
        ((X, OUT), {"checks": [lambda launch: 0]}, "'launch'"),
        ((Input("y"), Output("out")), {}, "takes the unknown value 'x'"),
    ],
)
def test_a_mistake_is_named(parameters, options, named):
    with pytest.raises(ValueError, match=f"aclnnMistaken: .*{named}"):
        op("aclnnMistaken", "", *parameters, **options)(lambda x: x)


def test_a_name_cannot_be_taken_twice():
    add = all_operators()["aclnnAdd"]
    with pytest.raises(ValueError, match="aclnnAdd is declared twice"):
        op("aclnnAdd", "", X, OUT)(lambda x: x)
    assert all_operators()["aclnnAdd"] is add


def test_an_operator_knows_the_module_of_its_row_and_not_that_of_its_table():
    assert all_operators()["aclnnCeil"].module == "aclnn_emu._ops.unary.rounding"


def test_a_result_of_the_wrong_shape_is_an_error(monkeypatch):
    neg = all_operators()["aclnnNeg"]
    monkeypatch.setattr(neg, "body_step", neg.body_step._replace(function=np.transpose))
    acl = Acl()
    x, out = (acl.tensor(np.ones((13, 17), np.float32))[0] for _ in range(2))
    assert acl.run("aclnnNeg", x, out) != 0
    assert acl.rules == ["emulator.internal"]
    assert "has shape [17, 13], not [13, 17]" in acl.findings[0]["message"]
