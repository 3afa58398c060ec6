"""The declarations against the catalogue of the vendor's operators, where it is present."""

import json

import pytest
from support.status_cases import CATALOG, outcomes

from aclnn_emu._ops import all_operators

pytestmark = pytest.mark.skipif(not CATALOG.is_dir(), reason="needs the operator catalogue")


def test_prototypes_headers_and_products_are_the_vendors():
    listed = map(json.loads, (CATALOG / "operators.jsonl").read_text().splitlines())
    listed = {entry["name"]: entry for entry in listed}
    differing = {}
    for name, operator in all_operators().items():
        entry = listed[name]
        ours = [(each.c_type.replace(" *", "*"), each.name) for each in operator.parameters]
        theirs = [(each["type"], each["name"]) for each in entry["params"]]
        if ("aclnnop/" + operator.header, ours) != (entry["header"], theirs):
            differing[name] = (entry["header"], theirs)
        marked = entry.get("products", {})
        if any((family in operator.products) != is_listed for family, is_listed in marked.items()):
            differing[name, "products"] = [family for family in marked if marked[family]]
    assert not differing, "\n".join(f"{name}: {wanted}" for name, wanted in differing.items())


def test_phase_one_returns_the_vendors_statuses():
    agreements = [case["status"] == status for case, status, _ in outcomes()]
    assert sum(agreements) >= 0.97 * len(agreements) > 0
