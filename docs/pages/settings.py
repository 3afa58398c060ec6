"""Every setting, with its flag and its variable."""

from aclnn_emu._base.settings import ALL_SETTINGS, Settings

_INTRODUCTION = """# Settings

Each setting is a flag of `aclnn-emu run`, a variable that any linked program reads at its first
call, and an [option of pytest](testing.md). A flag beats its variable. Letter case does not matter,
and a bad value stops the run with the accepted ones.

| Flag | Variable | Sets | Values | Default |
|---|---|---|---|---|
"""
_SHORTER = {Settings.checks: "all, none, or a list of [rules](rules.md) such as `all,-memory.*`"}


def page() -> str:
    return _INTRODUCTION + "".join(
        f"| `{each.flag}` | `{each.variable}` | {each.about} "
        f"| {_SHORTER.get(each, each.accepted)} | {each.default} |\n"
        for each in ALL_SETTINGS
    )
