"""Makes one self-contained HTML page of a trace."""

import json
from pathlib import Path
from string import Template

from aclnn_emu._base.settings import SettingError
from aclnn_emu._trace.jobs import Record
from aclnn_emu._trace.reading import read_trace
from aclnn_emu._trace.steps import MAX_FINDINGS, MAX_RUNS, MAX_STEPS, Runs

_PARTS = Path(__file__).with_name("page")
_SCRIPTS = (
    *("elements", "model", "links", "search"),
    *("strip", "overview", "source", "tabs", "finding", "step", "state"),
    *("view", "address", "panning", "controls"),
)


def _omissions(runs: list[Record], other_runs: int, is_whole: bool) -> list[str]:
    calls, findings = (sum(run["leftOut"][what] for run in runs) for what in ("calls", "findings"))
    notes = {
        f"The last {calls:,} calls are left out, apart from their findings: "
        f"a page holds {MAX_STEPS:,} steps.": calls,
        f"{findings:,} findings are left out: a page holds {MAX_FINDINGS} for a run.": findings,
        f"{other_runs:,} runs are left out: a page holds {MAX_RUNS}.": other_runs,
        "The trace is cut short, so its last events are missing.": not is_whole,
    }
    return [note for note, applies in notes.items() if applies]


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<title>aclnn-emu timeline</title>" in file.read(1024)


def draw(path: str) -> tuple[str, list[str]]:
    """The page, and what it leaves out."""
    runs = Runs()
    is_whole = read_trace(path, runs.take)
    drawn = runs.drawn()
    omissions = _omissions(drawn, runs.left_out, is_whole)
    shown = [run for run in drawn if run["steps"]]
    if not shown:
        raise SettingError(f"the trace {path} holds no call, so there is nothing to draw")
    whole = {"runs": shown, "signal": runs.signal, "omissions": omissions}
    data = json.dumps(whole, separators=(",", ":"))
    page = Template((_PARTS / "page.html").read_text("utf-8")).substitute(
        style=(_PARTS / "page.css").read_text("utf-8"),
        script="".join((_PARTS / f"{name}.js").read_text("utf-8") for name in _SCRIPTS),
        data=data.replace("<", "\\u003c"),  # nothing in it can then end its element
    )
    return page, omissions
