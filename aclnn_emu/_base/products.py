"""Ascend products, with the nominal figures of the vendor's platform files."""

import re
from typing import NamedTuple

_GIB = 1 << 30
_MIB = 1 << 20


class Family(NamedTuple):
    name: str
    default_soc: str
    arch: int
    streams: int
    events: int
    notifies: int


FAMILIES = {
    family.name: family
    for family in (
        Family("310P", "Ascend310P3", 2002, 1024, 1023, 1024),
        Family("310B", "Ascend310B1", 3002, 512, 65536, 2048),
        Family("910", "Ascend910A", 1001, 2048, 65535, 1024),
        Family("A2", "Ascend910B3", 2201, 1984, 65536, 8192),
        Family("A3", "Ascend910_9391", 2201, 1984, 65536, 8192),
        Family("950", "Ascend950PR_9599", 3510, 1984, 65536, 65535),
    )
}


class Product(NamedTuple):
    soc: str
    family: str
    cube_cores: int
    vector_cores: int
    ai_cpus: int
    memory: int
    l2_cache: int

    @property
    def limits(self) -> Family:
        return FAMILIES[self.family]

    @property
    def has_bf16(self) -> bool:
        """Also whether it has infinities and NaN; the older products only saturate."""
        return self.family in ("A2", "A3", "950")


# Where the vendor gives no memory size, a product has that of its siblings, or 32 GiB.
_ROWS = (
    ("910B1 910B2 910B2C", "A2", 24, 48, 6, 64 * _GIB, 192),
    ("910B3", "A2", 20, 40, 6, 64 * _GIB, 192),
    ("910B4-1", "A2", 20, 40, 6, 32 * _GIB, 168),
    ("910B4", "A2", 20, 40, 6, 32 * _GIB, 96),
    ("910_9362", "A3", 20, 40, 6, 64 * _GIB, 168),
    ("910_9363", "A3", 20, 40, 6, 32 * _GIB, 168),
    ("910_9372", "A3", 20, 40, 6, 64 * _GIB, 192),
    ("910_9381 910_9382 910_9391 910_9392", "A3", 24, 48, 6, 64 * _GIB, 192),
    ("950DT_9591", "950", 36, 72, 6, 144 * _GIB, 128),
    ("950PR_9579", "950", 28, 56, 7, 128 * _GIB, 128),
    ("950PR_9589", "950", 32, 64, 6, 128 * _GIB, 128),
    ("950PR_9599", "950", 36, 72, 6, 128 * _GIB, 128),
    ("310P1", "310P", 10, 8, 8, 24 * 10**9, 16),
    ("310P3", "310P", 8, 7, 7, 24 * 10**9, 16),
    ("310P5 310P7", "310P", 8, 7, 8, 24 * 10**9, 16),
    ("310B1 310B2 310B3 310B4", "310B", 1, 1, 4, 32 * _GIB, 4),
    ("910A 910PremiumA 910ProA", "910", 32, 0, 4, 32 * _GIB, 32),
    ("910B", "910", 30, 0, 6, 32 * _GIB, 32),
    ("910ProB", "910", 30, 0, 4, 32 * _GIB, 32),
)

PRODUCTS = {
    name.upper(): Product("Ascend" + name, family, cube, vector, cpus, memory, l2 * _MIB)
    for names, family, cube, vector, cpus, memory, l2 in _ROWS
    for name in names.split()
}


def find_product(name: str) -> Product | None:
    """By SoC or family name, in any letter case. Unlisted 950 variants get the usual figures."""
    key = name.upper().removeprefix("ASCEND").strip()
    if key in FAMILIES:
        return find_product(FAMILIES[key].default_soc)
    if key not in PRODUCTS and re.fullmatch(r"950(PR|DT)_95[0-9A-Z]{2}", key):
        return PRODUCTS["950PR_9599"]._replace(soc="Ascend" + key)
    return PRODUCTS.get(key)
