"""What programs rely on stays as it is, unless someone edits a snapshot."""

import pytest
from support import abi, accepted_dtypes, surface
from support.error_cases import TABLES
from support.snapshots import changes, stored


def require_same(pairs, found):
    differing = changes(pairs, found)
    assert not differing, "\n".join(differing)
    new = sorted(found.keys() - dict(pairs).keys())
    assert not new, f"run `make snapshots` to add {new}"


def test_the_abi_is_as_recorded():
    require_same(stored("abi"), abi.entries())


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.stem)
def test_the_accepted_dtypes_are_as_recorded(table):
    operators = {name for name, (own, _) in accepted_dtypes.base_calls().items() if own == table}
    pairs = [(key, value) for key, value in stored("dtypes") if key.split()[0] in operators]
    require_same(pairs, accepted_dtypes.entries([table]))


def test_all_that_was_released_is_still_public():
    lost = changes(stored("surface"), surface.entries())
    assert not lost, "\n".join(lost)
