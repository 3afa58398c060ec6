"""What naming a product reports: operators that it lacks, and a name that misleads."""

import json
import sys

import numpy as np
import pytest
from support.library import Acl
from support.programs import cli, execute

from aclnn_emu._nn.ruled_out import RULED_OUT
from aclnn_emu._ops import all_operators

NOTE = "note: 910B is the first-generation"
ARGUMENTS = {
    "aclnnAdd": lambda acl, x, out: (x, x, acl.scalar(np.float32(1)), out),
    "aclnnCos": lambda acl, x, out: (x, out),
    "aclnnHeaviside": lambda acl, x, out: (x, x, out),
    "aclnnNormalFloatFloat": lambda acl, x, out: (0.0, 1.0, 1, 0, out),
}


@pytest.mark.parametrize(
    ("operator", "soc", "rules"),
    [
        # Their pages deny all of these, but ggml, candle and torch_npu call them.
        ("aclnnAdd", "310P", []),
        ("aclnnAdd", "310B", []),
        ("aclnnCos", "950", []),
        ("aclnnNormalFloatFloat", "A2", []),
        # Its page lists A2 and A3; its definition also has the 950.
        ("aclnnHeaviside", "310P", ["product.unlisted"]),
        ("aclnnHeaviside", "910", ["product.unlisted"]),
        ("aclnnHeaviside", "A2", []),
        ("aclnnHeaviside", "950", []),
    ],
)
def test_a_warning_needs_the_source_to_agree_with_the_page(operator, soc, rules):
    acl = Acl(soc=soc)
    x, out = (acl.tensor(np.ones(8, np.float32))[0] for _ in range(2))
    assert acl.run(operator, *ARGUMENTS[operator](acl, x, out)) == 0
    assert acl.rules == rules


def test_only_what_a_page_denies_is_ruled_out():
    operators = all_operators()
    assert {name: tuple(operators[name].ruled_out) for name in RULED_OUT} == RULED_OUT


def test_the_reference_tells_the_three_cases_apart():
    (listed,) = json.loads(cli("ops", "--json", "aclnnHeaviside").stdout)
    assert (listed["products"], listed["ruled_out"]) == (["A2", "A3"], ["310P", "310B", "910"])
    assert (
        "Products: A2, A3\nRuled out: 310P, 310B, 910\n"
        "Not listed by the vendor, but may work: 950\n" in cli("explain", "aclnnHeaviside").stdout
    )


@pytest.mark.parametrize(("soc", "notes"), [("910B", 1), ("ascend910b", 1), ("910B3", 0)])
def test_910b_gets_a_note_that_fails_nothing(soc, notes, tmp_path):
    source = tmp_path / "main.c"
    source.write_text(
        '#include <stdio.h>\n#include "acl/acl.h"\n'
        "int main(void) { aclInit(NULL); puts(aclrtGetSocName()); return aclFinalize(); }\n"
    )
    outcome = cli("run", "--soc", soc, "--fail-on", "note", source)
    assert (outcome.status, outcome.stderr.count(NOTE)) == (0, notes)
    assert outcome.stdout == ("Ascend910B\n" if notes else "Ascend910B3\n")


@pytest.mark.parametrize(("argument", "variable"), [("soc='910b'", ""), ("", "Ascend910B")])
def test_the_note_comes_once_for_many_machines(argument, variable):
    script = f"import aclnn_emu\nfor _ in range(2): aclnn_emu.Machine({argument}).close()"
    outcome = execute([sys.executable, "-c", script], env={"ACLNN_EMU_SOC": variable})
    assert (outcome.status, outcome.stderr.count(NOTE)) == (0, 1)


@pytest.mark.parametrize(
    "test",
    [
        "@pytest.mark.aclnn(soc='910B')\ndef test_it(aclnn_machine): pass",
        "def test_it(aclnn): aclnn.build('main.c').run(soc='910B')",
    ],
)
def test_pytest_shows_the_note_though_it_captures_output(test, tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    (tmp_path / "test_note.py").write_text("import pytest\n" + test)
    command = [sys.executable, "-m", "pytest", "-p", "aclnn_emu._pytest.plugin"]
    outcome = execute(command, cwd=tmp_path, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert (outcome.status, outcome.stdout.count(NOTE)) == (0, 1), outcome.stdout


def test_the_nickname_910c_is_refused_with_the_name_to_use():
    outcome = cli("run", "--soc", "Ascend910c", "true")
    assert outcome.status == 2
    assert "often called so is A3" in outcome.stderr
