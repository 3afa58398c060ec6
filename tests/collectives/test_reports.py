"""What several processes write reads as one report, and as one timeline."""

import json
import re

import pytest
from support.programs import REPOSITORY, cli
from support.ranks import run_ranks

from aclnn_emu._trace.drawing import draw


def test_a_mistake_on_several_ranks_is_one_row(tmp_path):
    def body(rank):
        if rank.number:
            rank.aclrtFree(8)

    report = tmp_path / "report.jsonl"
    records = run_ranks(body, 3, "processes").findings
    report.write_text("".join(json.dumps(record) + "\n" for record in records))
    heading, row, totals = cli("report", report).stdout.splitlines()
    assert (heading.split()[-1], row.split()[2::2]) == ("RANKS", ["2", "1,2"])
    assert totals.startswith("1 error")


@pytest.mark.parametrize("ranks", [1, ["1"]])
def test_damaged_ranks_are_refused(ranks, tmp_path):
    stored = (REPOSITORY / "tests/checks/stored/report-1.jsonl").read_text().splitlines()[0]
    (tmp_path / "report").write_text(json.dumps(json.loads(stored) | {"ranks": ranks}))
    assert "'ranks' is no list" in cli("report", tmp_path / "report").stderr


def test_the_page_shows_the_ranks_together(tmp_path):
    trace, sample = tmp_path / "trace.json", REPOSITORY / "samples/hccl/average.c"
    assert cli("run", "--devices", 2, "--trace", trace, sample, "--", "skip").status == 1
    (run,) = json.loads(re.search(r'\{"runs":.*?"omissions":\[\]\}', draw(str(trace))[0])[0])[
        "runs"
    ]
    steps, (finding,) = run["steps"], run["findings"]
    lanes = {f"rank {rank} {lane} #1" for rank in (0, 1) for lane in ("thread", "stream")}
    assert {step["lane"] for step in steps} == {*lanes, "findings"}
    for task in run["tasks"]:
        asked, ran = steps[task["queued"]], steps[task["ran"]]
        assert (asked["name"], ran["lane"]) == ("HcclAllReduce", task["stream"])
        assert (asked["lane"][:6], ran["number"]) == (task["stream"][:6], task["number"])
    source = sample.read_text().splitlines()
    lines = [source[run["sites"][party["site"]][0]["line"] - 1] for party in finding["parties"]]
    assert [re.search(r"HcclAllReduce\((\w+)", line)[1] for line in lines] == ["loss", "gradients"]
    assert steps[finding["step"]]["name"] == "collective.mismatch"
