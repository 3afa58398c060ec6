"""Code asks what a product can do. A test of its name would pass over the next product."""

import ast
from pathlib import Path

import pytest

import aclnn_emu
from aclnn_emu._base import products
from aclnn_emu._base.products import FAMILIES, PRODUCTS

PACKAGE = Path(aclnn_emu.__file__).parent
NAMES = {*FAMILIES, *(product.soc for product in PRODUCTS.values())}
# These still compare names. The list may only shrink.
EXEMPT = (
    "_base/products.py",
    "_ops/index_put.py",
    "_ops/norm/",
    "_ops/unary/",
    "_ops/quant_scatter.py",
    "_ops/random/uniform.py",
)


def is_name(node):
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return any(map(is_name, node.elts))
    text = node.value if isinstance(node, ast.Constant) else None
    return isinstance(text, str) and not NAMES.isdisjoint(text.split())


def comparisons(source):
    """The lines that compare with a name, or with a constant that holds names."""
    nodes = list(ast.walk(ast.parse(source)))
    constants = {
        ast.unparse(node.targets[0])
        for node in nodes
        if isinstance(node, ast.Assign) and is_name(node.value)
    } | {name for name, value in vars(products).items() if name.isupper() and type(value) is str}
    return [
        node.lineno
        for node in nodes
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(is_name(part) or getattr(part, "id", "") in constants for part in ast.walk(node))
    ]


@pytest.mark.parametrize(
    "source",
    [
        'a.family != "950"',
        'family in ("A2", "A3")',
        'product.soc == "Ascend910B"',
        'NEW = "A2 A3"; a.family in NEW.split()',
        "a.family in SINCE_A2.split()",
    ],
)
def test_a_comparison_is_noticed(source):
    assert comparisons(source) == [1]


def test_no_source_compares_the_name_of_a_product():
    found = [
        f"{name}:{line}"
        for path in sorted(PACKAGE.rglob("*.py"))
        if not (name := path.relative_to(PACKAGE).as_posix()).startswith(EXEMPT)
        for line in comparisons(path.read_text())
    ]
    assert found == []
