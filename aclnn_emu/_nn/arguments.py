"""What the rules of a declaration see in phase 1."""

from typing import Any

from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.products import FAMILIES
from aclnn_emu._nn.operators import Planning


class NothingToDo(Exception):
    """Raised by a rule: phase 1 succeeds at once, and the launch writes nothing."""


class Arguments:
    """Each parameter under its name or alias, as in `a.self.shape`.

    A rule may replace a value or add one; the body can ask for any of them by keyword.
    """

    promoted: DType  # the dtype that the mathematics is done in

    def __init__(self, planning: Planning, values: dict[str, Any], c_names: dict[str, str]) -> None:
        vars(self).update(values, planning=planning, family=planning.family, _c_names=c_names)
        self.chip = FAMILIES[planning.family]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the declaration has no parameter {name}")

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __contains__(self, name: str) -> bool:
        return name in vars(self)

    def name_of(self, alias: str) -> str:
        """The vendor's name, for messages."""
        return str(self._c_names.get(alias, alias))
