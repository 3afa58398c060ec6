"""The manual agrees with the product."""

import importlib
import re

import pytest
from support.programs import REPOSITORY

from aclnn_emu._ops import all_operators

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", REPOSITORY / "README.zh.md", *sorted(DOCS.rglob("*.md"))]


@pytest.mark.parametrize("name", ["functions", "ir-operators", "rules", "settings"])
def test_a_generated_page_is_current(name, monkeypatch):
    monkeypatch.syspath_prepend(DOCS)
    expected = importlib.import_module("generate").rendered(name)
    assert (DOCS / f"{name}.md").read_text() == expected, "run `make docs`"


def test_the_coverage_page_has_a_row_with_evidence_for_each_operator():
    rows = re.findall(
        r"(?m)^\| `(\w+)` \|.*\| ([\w ]+) \| [\d/]* \|$", (DOCS / "coverage.md").read_text()
    )
    assert sorted(name for name, oracle in rows if oracle != "none") == list(all_operators())


def test_every_link_leads_somewhere_and_every_page_is_linked():
    linked = {
        (page.parent / target).resolve()
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    }
    assert [path for path in linked if not path.exists()] == []
    assert [page for page in PAGES[1:] if page not in linked] == []
