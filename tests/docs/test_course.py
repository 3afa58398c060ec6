"""Each exercise has its one mistake, and each solution prints what its first line promises."""

import re

import pytest
from support.programs import REPOSITORY, compile_program, run_program

COURSE = REPOSITORY / "samples" / "course"


@pytest.mark.parametrize("lesson", range(1, 7))
def test_the_solution_mends_the_exercise(lesson, tmp_path):
    (page,) = (p for p in REPOSITORY.glob(f"docs/course/{lesson}-*.md") if ".zh" not in p.suffixes)
    rule = re.search(r"(?:error|warning)\[(.*?)\]", page.read_text().partition("## Exercise")[2])[1]
    exercise, solution = (COURSE / f"{lesson}_{kind}.cpp" for kind in ("exercise", "solution"))
    promised = re.search('"(.*)"', solution.read_text())[1] + "\n"
    for schedule in ("eager", "late"):
        assert rule in run_program(compile_program(exercise), tmp_path, schedule=schedule).rules
        mended = run_program(
            compile_program(solution), tmp_path, schedule=schedule, fail_on="warning"
        )
        assert (mended.status, mended.stdout) == (0, promised)
