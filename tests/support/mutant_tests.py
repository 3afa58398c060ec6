"""A pytest plugin for mutants.py: records how long tests take, or runs a list of them in order."""

import faulthandler
import json
import os
from collections import Counter
from pathlib import Path

# Taken out, since some tests start a pytest of their own.
_RECORD, _SELECT = (os.environ.pop(name, "") for name in ("MUTANTS_RECORD", "MUTANTS_SELECT"))
_seconds, _failed = Counter(), set()
_selected = json.loads(Path(_SELECT).read_text()) if _SELECT else {}  # with their usual seconds


def pytest_collection_modifyitems(items):
    if _SELECT:
        by_id = {item.nodeid: item for item in items}
        items[:] = [by_id[test] for test in _selected if test in by_id]


def pytest_runtest_logstart(nodeid):
    if _SELECT:  # so that a mutant which loops for ever does not use up the time of all tests
        faulthandler.dump_traceback_later(60 + 3 * _selected[nodeid], exit=True, file=2)


def pytest_runtest_logreport(report):
    _seconds[report.nodeid] += report.duration
    if report.failed:
        _failed.add(report.nodeid)


def pytest_sessionfinish():
    if _RECORD:
        Path(_RECORD).write_text(json.dumps([_seconds, sorted(_failed)]))
