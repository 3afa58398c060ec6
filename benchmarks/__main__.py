"""Runs every benchmark, or the groups that the arguments name. Exits 1 if a floor is missed."""

import sys

from benchmarks import ascendc, attention, decoding, kernels, library, overhead, ranks
from benchmarks.device import session

groups = {
    group.__name__: group
    for module in (kernels, library, decoding, attention, overhead, ascendc, ranks)
    for group in module.GROUPS
}
if unknown := set(sys.argv[1:]) - groups.keys():
    sys.exit(f"there is no group {unknown.pop()}; the groups are {', '.join(groups)}")
with session():
    verdicts = [held for name in sys.argv[1:] or groups for held in groups[name]()]
sys.exit(not all(verdicts))
