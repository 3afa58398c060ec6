"""Finding one's way in the page. It is one test, since each would start a browser."""

from pathlib import Path

from support.browser import browse
from support.programs import cli, compile_program

PROGRAMS = Path(__file__).with_name("programs")


def test_a_tour_of_the_page(tmp_path):
    """The first run is killed and has no finding. The second has two, and eight more streams."""
    trace, program = tmp_path / "trace.json", compile_program(PROGRAMS / "runs.cpp")
    cli("run", "--trace", trace, "sh", "--", "-c", '"$0" crash; "$0" streams; kill -9 $$', program)
    tour = (PROGRAMS / "tour.js").read_text()
    noted, *errors = browse(tmp_path, trace, tour, "#step=4&theme=dark", size="1024,860")
    assert not errors

    # The address follows the step.
    assert noted["opened"] == ["4", "dark"]
    assert noted["stepped"] == ["#run=1&step=6&theme=dark", "6", 1]
    assert noted["race"]["address"].startswith("#run=2&step=")

    # The verdict is of the whole trace.
    count, notes = noted["firstRun"]
    assert count == "2 findings" and "ended by signal 9" in notes
    assert noted["findings"] == ["stream.race", "memory.use-after-free"]
    assert noted["race"]["marks"] == 2

    # A race among eight streams is in view and explained.
    race = noted["race"]
    assert race["inView"] == [True] * 3 and race["fixInView"]
    assert "stream #9 device 0" in race["lanes"]
    assert "task 1 done in time" in race["text"] and "eager schedule" in race["text"]
    assert noted["panned"] == 300

    # Steps link to each other.
    assert noted["links"] == [
        "phase 1 aclnnMulGetWorkspaceSize",
        "phase 2 aclnnMul",
        "task 9 aclnnMul",
    ]
    assert noted["record"].endswith("aclrtRecordEvent")
    assert "block #2 device 0 8 B out last written by task 9 Mul" in noted["memory"]
    assert noted["focusStays"]

    # Search.
    on_stream, on_block, none = noted["matches"]
    assert [each.split(" aclnn")[0].split(" ", 1)[1] for each in on_stream] == [
        *("phase 2", "task 8"),
        *("phase 2", "task 9"),
    ]
    assert (len(on_block), none) == (6, [])

    # The whole file leads to a captured launch.
    assert "// Runs that a trace must cope with" in noted["file"]
    assert "phase 2" in noted["captured"] and "nothing is queued" in noted["captured"]

    # A block is not live on the step that frees it.
    change, row = noted["freeing"]
    assert row.startswith(change.removesuffix("freed")) and "freed" in row

    # Chips are legible.
    assert len(noted["contrasts"]) == 14 and min(noted["contrasts"]) >= 4.5
