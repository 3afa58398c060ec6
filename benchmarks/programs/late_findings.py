"""Runs the seeded mistakes of tests/collectives. Prints the longest that any rank waited."""

from support.collective_steps import MISTAKES, Trial
from support.ranks import run_ranks

waits = []
for kind in ("threads", "processes"):
    for seed in range(3 * len(MISTAKES)):
        trial = Trial(seed, kind)
        job = run_ranks(trial.run, trial.size, kind)
        assert job.rules == trial.rules, (seed, kind, job.rules)
        waits += [result[1] for result in job.results if result]
print(max(waits))
