"""Each setting is declared once here, and yields a flag, a variable and a pytest option."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Generic, Self, TypeVar, overload

from aclnn_emu._base.faults import parse_faults
from aclnn_emu._base.products import FAMILIES, PRODUCTS, Product, find_product
from aclnn_emu._base.rules import RULES, Severity

T = TypeVar("T")


class SettingError(ValueError):
    """A value that the user must correct; the message says how."""


class Setting(Generic[T]):
    """`parse` raises ValueError for a bad value, with a reason if `accepted` does not show it."""

    def __init__(
        self,
        about: str,
        metavar: str,
        accepted: str,
        parse: Callable[[str], T],
        default: str = "",
    ) -> None:
        self.about = about
        self.metavar = metavar
        self.accepted = accepted
        self._parse = parse
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.flag = "--" + name.replace("_", "-")
        self.variable = "ACLNN_EMU_" + name.upper()

    @overload
    def __get__(self, settings: None, owner: type) -> Self: ...
    @overload
    def __get__(self, settings: object, owner: type) -> T: ...
    def __get__(self, settings: object, owner: type) -> Self | T:
        return self  # an instance's own value hides this descriptor

    @property
    def is_path(self) -> bool:
        return self.metavar == "FILE"

    @property
    def is_switch(self) -> bool:
        """Its flag takes no value, and stands for 1."""
        return not self.metavar

    def parse(self, text: str, source: str) -> T:
        try:
            return self._parse(text if self.is_path else text.strip())
        except ValueError as error:
            reason = f": {error}" if error.args else ""
            raise SettingError(
                f"{source} cannot be {text!r}{reason}\n  accepted: {self.accepted}"
            ) from None

    def checked(self, text: str, source: str) -> str:
        """For its variable. A path becomes absolute, as the program may change its folder."""
        value = self.parse(text or self.default, source)
        if self.metavar == "FILES" and isinstance(value, tuple):
            return ",".join(value)
        return str(value or "") if self.is_path else text


def _choice(choices: Mapping[str, T]) -> Callable[[str], T]:
    def parse(text: str) -> T:
        if text.lower() not in choices:
            raise ValueError
        return choices[text.lower()]

    return parse


_switch = _choice({"0": False, "1": True})


def _integer(text: str, lowest: int, highest: int) -> int:
    is_number = text.isascii() and text.isdigit() and len(text) <= 20
    if not is_number or not lowest <= int(text) <= highest:
        raise ValueError
    return int(text)


def _soc(text: str) -> Product:
    product = find_product(text)
    if product is None:
        is_nickname = text.upper().endswith("910C")
        raise ValueError(*["the card that is often called so is A3"] * is_nickname)
    return product


def _size(text: str) -> int | None:
    if not text:
        return None
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([KMGT])I?)?B?", text.upper())
    size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if not 1 <= size <= 1 << 40:
        raise ValueError
    return size


def _schedule(text: str) -> tuple[str, int]:
    name, colon, seed = text.lower().partition(":")
    if name == "random":
        return name, _integer(seed.strip(), 0, 2**64 - 1)
    if name not in ("eager", "late") or colon:
        raise ValueError
    return name, 0


def _checks(text: str) -> frozenset[str]:
    items = text.lower().replace(",", " ").split()
    if not items:
        raise ValueError
    enabled = set(RULES) if items[0].startswith("-") else set()
    for item in items:
        name = item.removeprefix("-")
        named = {rule for rule in RULES if name in ("all", rule, rule.split(".")[0] + ".*")}
        if item == "none":
            enabled.clear()
        elif not named:
            raise ValueError(f"no rule is called {name!r}")
        else:
            enabled = enabled - named if item.startswith("-") else enabled | named
    return frozenset(enabled)


def _path(text: str) -> str | None:
    return os.path.abspath(os.path.expanduser(text)) if text else None


def _operator_paths(text: str) -> tuple[str, ...]:
    paths = tuple(filter(None, (_path(each.strip()) for each in text.split(","))))
    if absent := [path for path in paths if not os.path.exists(path)]:
        raise ValueError(f"there is no file or folder {absent[0]}")
    return paths


def _threads(text: str) -> int:
    if text:
        return _integer(text, 1, 1024)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings:
    soc = Setting(
        "the product to emulate",
        "NAME",
        ", ".join([*FAMILIES, *(product.soc for product in PRODUCTS.values())]),
        _soc,
        "950",
    )
    devices = Setting("how many devices", "N", "1 to 16", lambda text: _integer(text, 1, 16), "1")
    memory = Setting(
        "the size of each device, by default the product's",
        "SIZE",
        "a size up to 1T, such as 512M or 16G",
        _size,
    )
    pytorch_random = Setting(
        "the starting mode of aclnnSetPytorchRandom", "0|1", "0, 1", _switch, "1"
    )
    schedule = Setting(
        "when queued tasks run", "WHEN", "eager, late, random:SEED", _schedule, "eager"
    )
    checks = Setting(
        "the rules to report",
        "LIST",
        "all, none, or a list such as all,-handle.leak,-memory.* of " + ", ".join(RULES),
        _checks,
        "all",
    )
    watch_numerics = Setting(
        "whether to report the operator that first makes an infinity or a NaN",
        "",
        "0, 1",
        _switch,
        "0",
    )
    suppress = Setting("a TOML file of findings to ignore", "FILE", "a TOML file", _path)
    fail_on = Setting[Severity | None](
        "the severity that turns exit status 0 into 70",
        "LEVEL",
        "error, warning, note, never",
        _choice({str(each): each for each in Severity} | {"never": None}),
        "error",
    )
    report = Setting("a file to append findings to, as JSON lines", "FILE", "a path", _path)
    trace = Setting("a file to write a trace to, for `view` or Perfetto", "FILE", "a path", _path)
    verbose = Setting("whether to narrate each call on standard error", "", "0, 1", _switch, "0")
    traceback = Setting(
        "whether emulator.internal shows the emulator's Python traceback", "", "0, 1", _switch, "0"
    )
    fault = Setting(
        "calls to fail, each as FUNCTION[@NTH][=STATUS]",
        "LIST",
        "a list such as aclrtMalloc@3=207001,aclnnAdd,device@2",
        parse_faults,
    )
    workspace = Setting(
        "whether operators ask for a workspace",
        "MODE",
        "needed, zero",
        _choice({"needed": "needed", "zero": "zero"}),
        "needed",
    )
    ops = Setting(
        "your own operators: project folders, JSON definitions or Python files",
        "FILES",
        "paths, with commas between them",
        _operator_paths,
    )
    kernel_seconds = Setting(
        "the processor time after which an Ascend C kernel is stopped",
        "N",
        "1 to 1000000",
        lambda text: _integer(text, 1, 1_000_000),
        "30",
    )
    threads = Setting("kernel threads, by default the usable cores", "N", "1 to 1024", _threads)

    def __init__(self, variables: Mapping[str, str]) -> None:
        """An empty variable counts as unset."""
        self.names_product = bool(variables.get(Settings.soc.variable))
        for setting in ALL_SETTINGS:
            text = variables.get(setting.variable) or setting.default
            setattr(self, setting.name, setting.parse(text, setting.variable))


ALL_SETTINGS = tuple(value for value in vars(Settings).values() if isinstance(value, Setting))


def variables_for(values: Mapping[str, object]) -> dict[str, str]:
    """From settings by name, as in `soc="A2"`. None leaves one unset; a list joins with commas."""
    by_name = {setting.name: setting for setting in ALL_SETTINGS}
    variables = {}
    for name, value in values.items():
        if name not in by_name:
            raise SettingError(f"{name} is no setting\n  accepted: {', '.join(by_name)}")
        if value is not None:
            items = value if isinstance(value, list | tuple) else [value]
            text = ",".join(str(int(item) if isinstance(item, bool) else item) for item in items)
            variables[by_name[name].variable] = by_name[name].checked(text, name)
    return variables


# The launcher names a file here, which a failing finding creates. Private.
VERDICT_VARIABLE = "_ACLNN_EMU_VERDICT"
# A file to which each process appends how often its suppressions matched. Private.
SUPPRESSION_LOG_VARIABLE = "_ACLNN_EMU_SUPPRESSION_LOG"
# A file to which each call appends a line. Private.
CALL_LOG_VARIABLE = "_ACLNN_EMU_CALL_LOG"
# The -I and -D of `run`, for the builds of operator projects. Private.
PROJECT_FLAGS_VARIABLE = "_ACLNN_EMU_PROJECT_FLAGS"


def user_operator_files(variables: Mapping[str, str] = os.environ) -> tuple[str, ...]:
    return Settings.ops.parse(variables.get(Settings.ops.variable, ""), Settings.ops.variable)
