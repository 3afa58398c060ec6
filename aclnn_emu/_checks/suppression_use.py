"""Counts how often each suppression matches, over all the processes of a run."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable

from aclnn_emu._checks.rendering import printable, short_path, table, write_to_stderr
from aclnn_emu._checks.suppressions import load_suppressions


class SuppressionUse:
    """With a log, which the launcher names and sums up, a process itself prints nothing."""

    def __init__(self, path: str, log: str | None) -> None:
        self.path = path
        self._log = log
        self._entries = load_suppressions(path)
        self._counts: Counter[int] = Counter()  # by position, less what the log has

    def add(self, positions: Iterable[int], times: int) -> None:
        for position in positions:
            is_first = position not in self._counts
            self._counts[position] += times
            if is_first:  # at once, so that a crash cannot make the entry look unused
                self._append_to_log()

    def finish(self) -> None:
        if self._log:
            self._append_to_log()
        elif self._entries:
            write_to_stderr(self._text())

    def read_log(self, log: str) -> None:
        with contextlib.suppress(FileNotFoundError), open(log, encoding="ascii") as file:
            for path, position, count in (line.split() for line in file if line.endswith("\n")):
                if path == self._name_in_log():  # a child may have been given another file
                    self._counts[int(position)] += int(count)

    def _name_in_log(self) -> str:
        return os.fsencode(self.path).hex()

    def _append_to_log(self) -> None:
        if self._log:
            name, counts = self._name_in_log(), +self._counts
            lines = "".join(f"{name} {position} {count}\n" for position, count in counts.items())
            self._counts.subtract(counts)
            with contextlib.suppress(OSError), open(self._log, "ab", buffering=0) as file:
                file.write(lines.encode())

    def _text(self) -> str:
        rows = [("ENTRY", "MATCHED", "RULE", "FUNCTION", "FILE")]
        rows += [
            (str(at + 1), str(self._counts[at] or "never"), each.rule, each.function, each.file)
            for at, each in enumerate(self._entries)
        ]
        used = f"{len(+self._counts)} of {len(self._entries)} suppressions"
        return f"aclnn-emu: {used} in {printable(short_path(self.path))} matched\n{table(rows)}"
