"""Plants a seeded sample of small bugs in a copy of the checkout, and lists those that pass.

Run as `make mutants`; docs/test-suite.md has the method. cosmic-ray makes the mutations.
"""

import argparse
import ast
import difflib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

REPOSITORY = Path(__file__).resolve().parents[2]
PACKAGES = ["_runtime", "_checks", "_nn"]
TESTS = ["tests", "--ignore", "tests/oracles"]
GOAL = 0.85
# Programs that a test starts inherit the variable, so they are counted for that test too.
_PROBE = """
import os

_seen = set()


def hit(number):
    entry = f"{{number}} {{os.environ.get('PYTEST_CURRENT_TEST', '')}}\\n"
    if entry not in _seen:
        _seen.add(entry)
        with open({log!r}, "a") as log:
            log.write(entry)
"""


class Mutant(NamedTuple):
    path: Path  # within the checkout
    place: tuple[int, int]  # line and column
    source: str

    def __str__(self):
        original = (REPOSITORY / self.path).read_text().splitlines()
        lines = list(difflib.unified_diff(original, self.source.splitlines(), n=0))[3:]
        return "\n".join([f"{self.path}:{self.place[0]}", *("    " + line for line in lines)])


def _holds(node, place):
    return (node.lineno, node.col_offset) <= place < (node.end_lineno, node.end_col_offset)


def _is_in_annotation(source, place):
    nodes = ast.walk(ast.parse(source))
    found = (getattr(node, field, None) for node in nodes for field in ("annotation", "returns"))
    return any(each and _holds(each, place) for each in found)


def sample(packages, count, seed):
    """Each place that can be mutated is as likely, however many mutations it has."""
    kinds = [get_operator(name) for name in sorted(operator_names()) if "NoOp" not in name]
    operators = [kind() for kind in kinds if not kind.arguments()]
    files = [path for each in packages for path in (REPOSITORY / "aclnn_emu" / each).rglob("*.py")]
    nodes = {path: list(ast_nodes(get_ast(path.read_text()))) for path in sorted(files)}
    places = [(path, index) for path in nodes for index in range(len(nodes[path]))]
    chance, mutants = random.Random(seed), []
    for path, index in chance.sample(places, len(places)):
        choices = [
            (operator, nth, start)
            for operator in operators
            for nth, (start, _) in enumerate(operator.mutation_positions(nodes[path][index]))
        ]
        if not choices:
            continue
        operator, nth, start = chance.choice(choices)
        earlier = sum(len(list(operator.mutation_positions(n))) for n in nodes[path][:index])
        original = path.read_text()
        source = mutate_code(original, operator, earlier + nth)
        if source not in (None, original) and not _is_in_annotation(original, start):
            mutants.append(Mutant(path.relative_to(REPOSITORY), start, source))
        if len(mutants) == count:
            break
    return mutants


def _insert_probe(tree, place, number):
    """Before the innermost statement. False if that runs at import, and so bears on every test."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    blocks = [
        (block, statement)
        for function in functions
        for node in ast.walk(function)
        for field in ("body", "orelse", "finalbody")
        if isinstance(block := getattr(node, field, None), list)
        for statement in block
        if statement.lineno and _holds(statement, place)
    ]
    if not blocks:
        return False
    block, statement = max(blocks, key=lambda pair: (pair[1].lineno, pair[1].col_offset))
    (probe,) = ast.parse(f"__import__('aclnn_emu._probe')._probe.hit({number})").body
    probe.lineno = 0
    block.insert(block.index(statement), probe)
    return True


class Copy:
    """The checkout in a temporary folder, where files can be changed and tests run."""

    def __init__(self, folder, tests):
        self.root, self._tests = Path(folder, "checkout"), tests
        self._exchange = Path(folder, "tests.json")
        left_out = shutil.ignore_patterns(".venv", ".git", "build", "__pycache__", ".*_cache")
        shutil.copytree(REPOSITORY, self.root, ignore=left_out)

    def write(self, path, source=None):
        """Without a source, restores the file."""
        target = self.root / path
        target.write_text(source or (REPOSITORY / path).read_text())
        for stale in target.parent.glob(f"__pycache__/{target.stem}.*"):
            stale.unlink()

    def _pytest(self, mode, words, timeout=None):
        """The exit status, or None after the timeout."""
        paths = os.pathsep.join([str(self.root), str(self.root / "tests")])
        env = os.environ | {"PYTHONPATH": paths, mode: str(self._exchange)}
        command = [sys.executable, "-m", "pytest", "-q", "-p", "support.mutant_tests", *words]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        run = subprocess.Popen(command, cwd=self.root, env=env, start_new_session=True, **quiet)
        try:
            return run.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if run.poll() is None:
                os.killpg(run.pid, signal.SIGKILL)
                run.wait()

    def survey(self, mutants):
        """Runs all tests once. Returns for each mutant the seconds of each test that reaches it."""
        log = self.root.with_name("probes.txt")
        log.touch()
        (self.root / "aclnn_emu" / "_probe.py").write_text(_PROBE.format(log=str(log)))
        trees = {each.path: ast.parse((REPOSITORY / each.path).read_text()) for each in mutants}
        probed = [_insert_probe(trees[m.path], m.place, n) for n, m in enumerate(mutants)]
        for path, tree in trees.items():
            self.write(path, ast.unparse(tree))
        status = self._pytest("MUTANTS_RECORD", ["-n", "auto", *self._tests])
        if status not in (0, 1):
            sys.exit(f"pytest ended with status {status} before any mutation")
        for path in trees:
            self.write(path)
        seconds, failed = json.loads(self._exchange.read_text())
        for test in failed:
            print(f"left out, since it fails without a mutation: {test}")
        reaching = defaultdict(set)
        for line in log.read_text().splitlines():
            number, _, test = line.partition(" ")
            reaching[int(number)].add(test.rpartition(" (")[0])
        return [
            {
                test: seconds[test]
                for test in seconds.keys() - failed
                if not probed[number] or not reaching[number].isdisjoint({test, ""})
            }
            for number in range(len(mutants))
        ]

    def verdict(self, mutant, seconds):
        if not seconds:
            return "unreached"
        tests = sorted(seconds, key=seconds.get)
        self._exchange.write_text(json.dumps({test: seconds[test] for test in tests}))
        files = sorted({test.partition("::")[0] for test in tests})
        self.write(mutant.path, mutant.source)
        status = self._pytest("MUTANTS_SELECT", ["-x", *files], 60 + 3 * sum(seconds.values()))
        self.write(mutant.path)
        if status in (4, 5) and self._pytest("MUTANTS_SELECT", ["--collect-only", *files]):
            sys.exit(f"pytest cannot find the tests of {mutant}")
        return {0: "survived", None: "timed out"}.get(status, "killed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--packages", nargs="+", default=PACKAGES, help="within aclnn_emu")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="paths, from the top folder")
    options = parser.parse_args()
    mutants, survivors = sample(options.packages, options.count, options.seed), []
    with tempfile.TemporaryDirectory() as folder:
        copy = Copy(folder, options.tests)
        for mutant, seconds in zip(mutants, copy.survey(mutants), strict=True):
            verdict = copy.verdict(mutant, seconds)
            print(f"{verdict:9} {mutant.path}:{mutant.place[0]}, {len(seconds)} tests", flush=True)
            survivors += [mutant] * (verdict in ("survived", "unreached"))
    killed = len(mutants) - len(survivors)
    print(*(f"\nSurvivor: {each}" for each in survivors), sep="")
    print(f"{killed} of {len(mutants)} killed; the goal is {GOAL:.0%}")
    return int(killed < GOAL * len(mutants))


if __name__ == "__main__":
    sys.exit(main())
