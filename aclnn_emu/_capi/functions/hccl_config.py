"""HCCL's process-wide configuration. Frameworks set it even when they use one device."""

from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import HCCL
from aclnn_emu._capi.arguments import get, put, require_value
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine

_DETERMINISTIC = 0


class _Configuration(dict[int, int]):
    def __init__(self, machine: Machine) -> None:
        super().__init__({_DETERMINISTIC: 0})


@api(HCCL)
def HcclSetConfig(call: Call, key: int, value_address: int) -> None:
    configuration = call.machine.part(_Configuration)
    require_value("config", key, configuration, Status.HCCL_E_PARA)
    (value,) = get(call, "configValue", value_address, "i")
    require_value("configValue", value, range(3), Status.HCCL_E_PARA)
    configuration[key] = value


@api(HCCL, is_query=True)
def HcclGetConfig(call: Call, key: int, result: int) -> None:
    configuration = call.machine.part(_Configuration)
    require_value("config", key, configuration, Status.HCCL_E_PARA)
    put(call, "configValue", result, "i", configuration[key])
