"""Initialisation, and the options of the process and of a context."""

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACL, RUNTIME
from aclnn_emu._capi.arguments import put, read_text, require, require_value
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.calls import Call

_MAX_CONFIGURATION = 10 << 20
_OPTION_VALUES = {0: range(4), 1: range(2), 2: range(2), 3: range(2)}
_CONTEXT_OPTIONS = range(3)


def _read_configuration(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_CONFIGURATION + 1)
    except OSError as error:
        raise Failure(Status.INVALID_FILE, f"cannot read {path!r}: {error.strerror}") from None
    if len(content) > _MAX_CONFIGURATION:
        raise Failure(Status.INVALID_FILE, f"{path!r} is larger than {_MAX_CONFIGURATION} bytes")
    return content


def _configure(call: Call, path: str, content: bytes) -> None:
    import json

    try:
        configuration = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise Failure(Status.PARSE_FILE, f"{path!r} is no valid JSON: {error}") from None
    if not isinstance(configuration, dict):
        return
    mode = configuration.get("err_msg_mode", "0")
    if mode not in ("0", "1"):
        raise Failure(Status.INVALID_PARAM, f'err_msg_mode is {mode!r}; allowed: "0", "1"')
    section = configuration.get("defaultDevice")
    device = section.get("default_device") if isinstance(section, dict) else None
    if device is not None and device not in [str(each.id) for each in call.machine.devices]:
        message = f'default_device is {device!r}; it must name a visible device, as in "0"'
        raise Failure(Status.INVALID_PARAM, message)
    call.machine.shared_messages = {} if mode == "1" else None
    call.machine.default_device = None if device is None else int(device)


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
    if content.strip():
        _configure(call, path, content)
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
