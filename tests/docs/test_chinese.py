"""Each Chinese page keeps in step with its English one, whose console blocks are run."""

import re

import pytest
from support.programs import REPOSITORY

ENGLISH = [REPOSITORY / "README.md"]
ENGLISH += sorted(p for p in REPOSITORY.glob("docs/course/*.md") if ".zh" not in p.suffixes)
BLOCK = r"(?s)```.*?```"
LINK = r"\]\(([^)]+)\)"


def facts_of(section):
    prose = re.sub(BLOCK, "", section)
    return {
        "blocks": re.findall(BLOCK, section),
        "links": sorted(link.replace(".zh.md", ".md") for link in re.findall(LINK, prose)),
        "code": sorted(re.findall(r"`[^`]+`", prose)),
        "numbers": sorted(re.findall(r"\d+(?:[.,]\d+)*", prose)),
        "items and rows": len(re.findall(r"(?m)^(?:- |\|)", prose)),
    }


def sections_of(page):
    return [facts_of(each) for each in re.split(r"(?m)^#+ ", page.read_text("utf-8"))]


@pytest.mark.parametrize("page", ENGLISH, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_the_two_languages_agree_and_link_to_each_other(page):
    chinese = page.with_suffix(".zh.md")
    assert sections_of(chinese) == sections_of(page)
    assert f"]({chinese.name})" in page.read_text("utf-8")
    links = re.findall(LINK, chinese.read_text("utf-8"))
    assert [link for link in links if (page.parent / link).resolve() in ENGLISH] == [page.name]
