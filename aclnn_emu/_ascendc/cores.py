"""What a product's vector cores offer a kernel, by the vendor's platform files."""

from typing import NamedTuple

from aclnn_emu._base.products import Product

_MIB = 1 << 20


class Architecture(NamedTuple):
    ub_size: int
    ub_reserved: int  # what tiling is not told of
    system_workspace: int
    aicore: int  # the value of __CCE_AICORE__
    vector_macro: str
    folders: str  # a project keeps code for it alone in a folder of one of these names


ARCHITECTURES = {
    2201: Architecture(
        196_608, 256, 16 * _MIB, 220, "__DAV_C220_VEC__", "arch22 arch32 ascend910b"
    ),
    3510: Architecture(253_952, 0, 16 * _MIB, 310, "__DAV_C310_VEC__", "arch35 ascend950"),
    2002: Architecture(262_144, 0, 2 * _MIB, 200, "__DAV_M200__", "arch20 ascend310p"),
    3002: Architecture(253_952, 0, 2 * _MIB, 300, "__DAV_M300__", "arch30 ascend310b"),
    1001: Architecture(262_144, 0, 2 * _MIB, 100, "__DAV_C100__", "arch10 ascend910"),
}
USUAL_ARCH = 2201

# By the name in AddConfig. A project that may run as several runs as the first.
CONFIG_FAMILIES = {
    "ascend910b": "A2",
    "ascend910_93": "A3",
    "ascend950": "950",
    "ascend910_95": "950",
    "ascend310p": "310P",
    "ascend310b": "310B",
    "ascend910": "910",
}


def arch_macros(arch: int) -> list[str]:
    known = ARCHITECTURES[arch]
    return [f"-D__NPU_ARCH__={arch}", f"-D__CCE_AICORE__={known.aicore}", f"-D{known.vector_macro}"]


def core_count(product: Product) -> int:
    """Where cores are not split, each has a vector unit."""
    return product.vector_cores if product.chip.has_split_cores else product.cube_cores


def platform_figures(product: Product) -> dict[str, int]:
    """The fields of `struct ac_platform`, in its order."""
    known = ARCHITECTURES[product.chip.arch]
    return {
        "arch": product.chip.arch,
        "cube_cores": product.cube_cores,
        "vector_cores": core_count(product),
        "has_split_cores": product.chip.has_split_cores,
        "ub_size": known.ub_size - known.ub_reserved,
        "l2_size": product.l2_cache,
        "memory_size": product.memory,
        "system_workspace": known.system_workspace,
    }
