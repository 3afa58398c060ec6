"""The report command: prints report files in the form that a reader or a tool wants."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from aclnn_emu._checks.records import Record, identity_of
from aclnn_emu._checks.rendering import by_rule_and_place, totals
from aclnn_emu._checks.report_reading import read_report
from aclnn_emu._checks.suppressions import entries_for
from aclnn_emu._cli.junit import junit
from aclnn_emu._cli.sarif import sarif


def _merged(records: Iterable[Record]) -> list[Record]:
    """Several processes or runs may have made the same finding."""
    merged: dict[object, Record] = {}
    for record in records:
        first = merged.setdefault(identity_of(record), record)
        if first is not record:
            first["count"] += record["count"]
            if "ranks" in record:
                first["ranks"] = sorted({*first.get("ranks", ()), *record["ranks"]})
    return list(merged.values())


def report(options: Namespace) -> int:
    records = _merged(record for path in options.files for record in read_report(path))
    if options.format == "sarif":
        text = sarif(records, options.files[0])
    elif options.format == "junit":
        text = junit(records)
    elif options.format == "suppressions":
        text = entries_for(records)
    else:
        text = f"{by_rule_and_place(records)}{totals(records, with_notes=True)}\n"
    sys.stdout.buffer.write(text.encode())  # each format is UTF-8, whatever the locale
    return 0
