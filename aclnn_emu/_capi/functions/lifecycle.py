"""Initialisation, and the options of the process and of a context."""

import os
import re
from typing import Any, NoReturn

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACL, RUNTIME
from aclnn_emu._capi.arguments import put, read_text, require, require_value
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.calls import Call

_MAX_CONFIGURATION = 10 << 20
_MAX_DEPTH = 10
_MAX_PRINTF_SIZE = 64 << 20
_STACK_SIZES = ("aicore_stack_size", "simt_stack_size", "simt_divergence_stack_size")
_OPTION_VALUES = {0: range(4), 1: range(2), 2: range(2), 3: range(2)}
_CONTEXT_OPTIONS = range(3)


def _read_configuration(path: str) -> bytes:
    if os.path.exists(path) and not os.path.isfile(path):
        raise Failure(Status.INVALID_FILE, f"{path!r} is no regular file")
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_CONFIGURATION + 1)
    except OSError as error:
        raise Failure(Status.INVALID_FILE, f"cannot read {path!r}: {error.strerror}") from None
    if len(content) > _MAX_CONFIGURATION:
        raise Failure(Status.INVALID_FILE, f"{path!r} is larger than {_MAX_CONFIGURATION} bytes")
    return content


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"it has {name}")


def _parse(path: str, content: bytes) -> dict[str, Any]:
    import json

    for opening, closing in (b"{}", b"[]"):
        depth = 0
        for byte in content:
            depth = max(depth + (byte == opening) - (byte == closing), 0)
            if depth > _MAX_DEPTH:
                message = f"{path!r} nests {chr(opening)} more than {_MAX_DEPTH} deep"
                raise Failure(Status.PARSE_FILE, message)
    try:
        parsed = json.loads(content.decode("utf-8-sig"), parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise Failure(Status.PARSE_FILE, f"{path!r} is no valid JSON: {error}") from None
    return parsed if isinstance(parsed, dict) else {}


def _section(configuration: dict[str, Any], name: str) -> dict[str, Any]:
    section = configuration.get(name)
    return section if isinstance(section, dict) else {}


def _default_device(call: Call, section: dict[str, Any]) -> int | None:
    if "default_device" not in section:
        return None
    text = section["default_device"]
    if not (isinstance(text, str) and re.fullmatch("0|[1-9][0-9]{0,8}", text)):
        raise Failure(
            Status.FAILURE, f'default_device is {text!r}; it must be an id in quotes, as "0"'
        )
    return call.machine.device(int(text)).id


def _check_sizes(call: Call, configuration: dict[str, Any]) -> None:
    """They concern device kernels, so have no effect here."""
    for name in _STACK_SIZES:
        if type(size := _section(configuration, "StackSize").get(name, 0)) not in (int, float):
            raise Failure(Status.FAILURE, f"{name} is {size!r}; it must be a number")
    for name, least, is_used in (
        ("simd_printf_fifo_size_per_core", 1 << 10, True),
        ("simt_printf_fifo_size", 1 << 20, call.machine.product.chip.has_simt),
    ):
        size = configuration.get(name, least)
        if type(size) is not int or size < 1:
            raise Failure(Status.FAILURE, f"{name} is {size!r}; it must be a positive integer")
        if is_used:
            require_value(name, size, range(least, _MAX_PRINTF_SIZE + 1), Status.RT_PARAM_INVALID)


def _require_switch(name: str, value: object) -> None:
    if value not in ("0", "1"):
        raise Failure(Status.INVALID_PARAM, f'{name} is {value!r}; allowed: "0", "1"')


def _check_event_mode(call: Call, section: dict[str, Any]) -> None:
    if "event_mode" not in section:
        return
    _require_switch("event_mode", section["event_mode"])
    if not (chip := call.machine.product.chip).has_value_tasks:
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, f"{chip.family} has no event_mode")
    if call.machine.configuration is not None:  # api_impl_standard_soc.cc
        raise Failure(Status.RT_PARAM_INVALID, "only a process's first aclInit may set event_mode")


def _configure(call: Call, configuration: dict[str, Any]) -> None:
    _require_switch("err_msg_mode", mode := configuration.get("err_msg_mode", "0"))
    device = _default_device(call, _section(configuration, "defaultDevice"))
    _check_sizes(call, configuration)
    _check_event_mode(call, _section(configuration, "acl_graph"))
    call.machine.shared_messages = {} if mode == "1" else None
    call.machine.default_device = device


@api(ACL)
def aclInit(call: Call, path_pointer: int) -> None:
    machine = call.machine
    if machine.init_count:
        machine.init_count += 1
        raise Failure(Status.REPEAT_INITIALIZE, "AscendCL is initialised already", rule=None)
    path = read_text(call, "configPath", path_pointer) if path_pointer else ""
    content = _read_configuration(path) if path else b""
    if machine.configuration not in (None, content):
        message = "the configuration differs from that of the first aclInit; it must be the same"
        raise Failure(Status.INVALID_PARAM, message)
    if content:
        _configure(call, _parse(path, content))
    machine.configuration = content
    machine.init_count, machine.finalized_by = 1, None


@api(ACL, releases=True)
def aclFinalize(call: Call) -> None:
    machine = call.machine
    if machine.finalized_by:
        raise Failure(Status.REPEAT_FINALIZE, "AscendCL is finalised already")
    machine.init_count, machine.finalized_by, machine.default_device = 0, call, None


@api(ACL, releases=True)
def aclFinalizeReference(call: Call, count: int) -> None:
    machine = call.machine
    remaining = machine.init_count - 1
    if count:
        put(call, "refCount", count, "Q", max(remaining, 0))
    if remaining < 0:
        raise Failure(Status.REPEAT_FINALIZE, "no aclInit is left to finalise")
    machine.init_count = remaining
    if not remaining:
        aclFinalize(call)


@api(RUNTIME, needs_init=False)
def aclrtSetSysParamOpt(call: Call, option: int, value: int) -> None:
    require_value("opt", option, _OPTION_VALUES)
    require_value("value", value, _OPTION_VALUES[option], Status.RT_PARAM_INVALID)
    call.machine.options[option] = value


@api(RUNTIME, is_query=True)
def aclrtGetSysParamOpt(call: Call, option: int, value: int) -> None:
    require(value=value)
    require_value("opt", option, _OPTION_VALUES)
    put(call, "value", value, "q", call.machine.options.get(option, 0))


@api(RUNTIME)
def aclrtCtxSetSysParamOpt(call: Call, option: int, value: int) -> None:
    """Sets the process's value too."""
    require_value("opt", option, _CONTEXT_OPTIONS)
    require_value("value", value, _OPTION_VALUES[option], Status.RT_PARAM_INVALID)
    call.context().options[option] = call.machine.options[option] = value


@api(RUNTIME)
def aclrtCtxGetSysParamOpt(call: Call, option: int, value: int) -> None:
    require(value=value)
    require_value("opt", option, _CONTEXT_OPTIONS)
    context = call.context()
    if option not in context.options:
        raise Failure(Status.RT_SYSPARAMOPT_NOT_SET, f"option {option} is not set in {context}")
    put(call, "value", value, "q", context.options[option])
