"""An operator's definition, as its OpDef states it."""

import dataclasses
import enum
import re
from typing import Any

from aclnn_emu._ascendc.cores import CONFIG_FAMILIES


class Option(enum.IntEnum):
    IGNORE = 0
    OPTIONAL = 1
    REQUIRED = 2
    DYNAMIC = 3
    VIRTUAL = 4


class Following(enum.IntEnum):
    ALL = 0
    DTYPE = 1
    FORMAT = 2
    SHAPE = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Port:
    """An input or an output. Entry i of every port's types and formats makes combination i."""

    name: str
    option: int = Option.REQUIRED
    types: list[int] = dataclasses.field(default_factory=list)
    formats: list[int] = dataclasses.field(default_factory=list)
    any_type: bool = False  # its types go with every combination
    any_format: bool = False
    follows: str = ""  # the input whose type or format it has
    follows_in: int = Following.ALL
    form: str = ""  # "scalar", "scalar list", "values" or "resized", if it is no plain tensor
    to: int | str | None = None  # a scalar's type, or the input that has it
    strided: str = ""  # "copy" or "ignore", if it may be other than contiguous
    initial: int | None = None  # what an output holds before the kernel runs
    version: int = 0

    @property
    def is_optional(self) -> bool:
        return self.option in (Option.OPTIONAL, Option.VIRTUAL)

    @property
    def is_list(self) -> bool:
        return self.option == Option.DYNAMIC


@dataclasses.dataclass(frozen=True, eq=False)
class Attribute:
    name: str
    type: str = "int"
    option: int = Option.REQUIRED
    default: Any = 0
    version: int = 0

    @property
    def is_optional(self) -> bool:
        return self.option == Option.OPTIONAL


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[^A-Z_])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


@dataclasses.dataclass(frozen=True, eq=False)
class Definition:
    type: str
    inputs: list[Port]
    outputs: list[Port]
    attributes: list[Attribute]
    file: str = ""  # the kernel's, without its suffix
    entry: str = ""
    by_family: dict[str, "Definition"] = dataclasses.field(
        default_factory=dict
    )  # as AddConfig has it

    @classmethod
    def described(cls, record: dict[str, Any]) -> "Definition":
        def on_product(config: dict[str, Any]) -> "Definition":
            def ports(side: str) -> list[Port]:
                changes = {each["name"]: each for each in config.get(side, ())}
                return [Port(**each | changes.get(each["name"], {})) for each in record[side]]

            name = snake_case(record["name"])
            file, entry = (config.get(f"op{key}.value", name) for key in ("File", "Interface"))
            attributes = [Attribute(**each) for each in record["attributes"]]
            return cls(record["name"], ports("inputs"), ports("outputs"), attributes, file, entry)

        definition = on_product({})
        for config in record["configs"]:
            if family := CONFIG_FAMILIES.get(config["name"].lower()):
                definition.by_family[family] = on_product(config)
        return definition

    @property
    def ports(self) -> list[Port]:
        return [*self.inputs, *self.outputs]

    def is_in_place(self, port: Port) -> bool:
        sides = (self.inputs, self.outputs)
        return all(any(each.name == port.name for each in side) for side in sides)
