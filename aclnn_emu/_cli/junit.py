"""Findings as JUnit XML: a test case for each, which fails unless the finding is a note."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from aclnn_emu._checks.records import Record
from aclnn_emu._checks.rendering import printable, render, short_path


def junit(records: list[Record]) -> str:
    """XML cannot hold control characters even as references, so they become visible escapes."""
    failures = sum(record["severity"] != "note" for record in records)
    counts = {"tests": str(len(records) or 1), "failures": str(failures), "errors": "0"}
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name="aclnn-emu")
    seen: Counter[tuple[str, str]] = Counter()
    for record in records:
        rule, name = printable(record["rule"]), printable(short_path(record["location"]))
        name = name or "no place"
        seen[rule, name] += 1
        if seen[rule, name] > 1:  # CI systems keep one case of each name
            name += f" ({seen[rule, name]})"
        case = SubElement(suite, "testcase", classname=rule, name=name)
        if record["severity"] == "note":
            body = SubElement(case, "system-out")
        else:
            message = printable(record["message"])
            body = SubElement(case, "failure", type=record["severity"], message=message)
        body.text = render(record) + f"  {record['count']} times\n" * (record["count"] > 1)
    if not records:  # some CI systems take a file without cases for an error
        SubElement(suite, "testcase", classname="aclnn-emu", name="no findings")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'
