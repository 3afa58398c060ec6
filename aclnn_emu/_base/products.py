"""Ascend products: what each family can do, and the figures of the vendor's platform files.

Other code asks for a capability, never for a family's name. No capability has a default, so a
new family must state each one.
"""

import re
from typing import NamedTuple

from aclnn_emu._base.status import Status

_GIB = 1 << 30
_MIB = 1 << 20


class Chip(NamedTuple):
    """What all products of one family share."""

    family: str
    default_soc: str
    arch: int
    streams: int
    events: int
    notifies: int
    # Numbers
    has_bf16: bool
    has_infinities: bool  # and NaN; then overflow gives them by default
    fixed_overflow_switch: int | None  # what a stream's switch reads as, if it cannot be set
    can_saturate: bool  # overflow may give the largest finite number
    hf32_bits: int | None  # fraction bits of HFLOAT32; without it the cube takes only FLOAT16
    # Cores. The vendor writes an operator anew for each kind of vector core, with other limits.
    has_split_cores: bool  # cube and vector cores are apart, which many later kernels need
    has_buffer_kernels: bool  # split cores whose vector kernels work in the unified buffer
    has_register_kernels: bool  # split cores whose vector kernels work in registers
    has_simt: bool  # it runs threads as a GPU does, and draws random numbers with them
    has_dsa: bool  # a unit of its own draws random numbers
    has_dsa_dropout: bool  # aclnnDropout uses that unit too
    # Kernels that some families lack
    reduces_int64: bool  # else extremes of INT64 are found in FLOAT
    sorts_float: bool  # else FLOAT is sorted as FLOAT16
    has_every_convolution: bool  # else only the 2-D one that is not transposed
    has_ported_kernels: bool  # cores that are not split, yet run a few of the buffer kernels
    has_quantized_matmul: bool
    has_inference_weights: bool  # the cube takes weights laid out ahead: FRACTAL_Z, NZ as [n, k]
    # The runtime
    has_ddr: bool  # beside, or in place of, high-bandwidth memory
    copies_2d_within_device: bool
    pads_allocations: bool  # aclrtMalloc adds 32 bytes
    has_gigabyte_pages: bool
    maps_host_memory: bool  # for the device, after aclrtHostRegister
    has_huge_streams: bool
    has_batch_copies: bool
    has_value_tasks: bool  # a stream can write a word of memory, and wait for one
    reduces_only_sums: bool  # in aclrtReduceAsync
    has_capture: bool
    has_software_queues: bool  # else a captured graph keeps its streams, and has no external events
    needs_end_task: bool  # in a model that the program builds
    guards_models: bool  # persistent streams serve only built models, which take no late task
    has_stars: bool  # the newer task scheduler
    has_error_details: bool

    @property
    def core_exception(self) -> Status:
        """Of an operator that faults."""
        is_vector = self.has_split_cores
        return Status.RT_VECTOR_CORE_EXCEPTION if is_vector else Status.RT_AICORE_EXCEPTION


_310P = Chip(
    family="310P",
    default_soc="Ascend310P3",
    arch=2002,
    streams=1024,
    events=1023,
    notifies=1024,
    has_bf16=False,
    has_infinities=False,
    fixed_overflow_switch=1,
    can_saturate=True,
    hf32_bits=None,
    has_split_cores=False,
    has_buffer_kernels=False,
    has_register_kernels=False,
    has_simt=False,
    has_dsa=False,
    has_dsa_dropout=False,
    reduces_int64=False,
    sorts_float=True,
    has_every_convolution=True,
    has_ported_kernels=True,
    has_quantized_matmul=True,
    has_inference_weights=True,
    has_ddr=True,
    copies_2d_within_device=False,
    pads_allocations=True,
    has_gigabyte_pages=False,
    maps_host_memory=False,
    has_huge_streams=False,
    has_batch_copies=False,
    has_value_tasks=False,
    reduces_only_sums=True,
    has_capture=True,
    has_software_queues=False,
    needs_end_task=False,
    guards_models=False,
    has_stars=False,
    has_error_details=False,
)
_310B = Chip(
    family="310B",
    default_soc="Ascend310B1",
    arch=3002,
    streams=512,
    events=65536,
    notifies=2048,
    has_bf16=False,
    has_infinities=False,
    fixed_overflow_switch=0,
    can_saturate=True,
    hf32_bits=11,
    has_split_cores=False,
    has_buffer_kernels=False,
    has_register_kernels=False,
    has_simt=False,
    has_dsa=False,
    has_dsa_dropout=False,
    reduces_int64=False,
    sorts_float=True,
    has_every_convolution=False,
    has_ported_kernels=False,
    has_quantized_matmul=False,
    has_inference_weights=False,
    has_ddr=True,
    copies_2d_within_device=False,
    pads_allocations=True,
    has_gigabyte_pages=False,
    maps_host_memory=False,
    has_huge_streams=True,
    has_batch_copies=False,
    has_value_tasks=False,
    reduces_only_sums=False,
    has_capture=False,
    has_software_queues=False,
    needs_end_task=True,
    guards_models=False,
    has_stars=True,
    has_error_details=False,
)
_910 = Chip(
    family="910",
    default_soc="Ascend910A",
    arch=1001,
    streams=2048,
    events=65535,
    notifies=1024,
    has_bf16=False,
    has_infinities=False,
    fixed_overflow_switch=1,
    can_saturate=True,
    hf32_bits=None,
    has_split_cores=False,
    has_buffer_kernels=False,
    has_register_kernels=False,
    has_simt=False,
    has_dsa=False,
    has_dsa_dropout=False,
    reduces_int64=True,
    sorts_float=False,
    has_every_convolution=True,
    has_ported_kernels=False,
    has_quantized_matmul=False,
    has_inference_weights=False,
    has_ddr=True,
    copies_2d_within_device=False,
    pads_allocations=True,
    has_gigabyte_pages=False,
    maps_host_memory=True,
    has_huge_streams=True,
    has_batch_copies=False,
    has_value_tasks=False,
    reduces_only_sums=True,
    has_capture=False,
    has_software_queues=False,
    needs_end_task=False,
    guards_models=False,
    has_stars=False,
    has_error_details=False,
)
_A2 = Chip(
    family="A2",
    default_soc="Ascend910B3",
    arch=2201,
    streams=1984,
    events=65536,
    notifies=8192,
    has_bf16=True,
    has_infinities=True,
    fixed_overflow_switch=None,
    can_saturate=True,
    hf32_bits=11,
    has_split_cores=True,
    has_buffer_kernels=True,
    has_register_kernels=False,
    has_simt=False,
    has_dsa=True,
    has_dsa_dropout=True,
    reduces_int64=True,
    sorts_float=True,
    has_every_convolution=True,
    has_ported_kernels=False,
    has_quantized_matmul=True,
    has_inference_weights=False,
    has_ddr=False,
    copies_2d_within_device=True,
    pads_allocations=True,
    has_gigabyte_pages=True,
    maps_host_memory=True,
    has_huge_streams=True,
    has_batch_copies=True,
    has_value_tasks=True,
    reduces_only_sums=False,
    has_capture=True,
    has_software_queues=True,
    needs_end_task=True,
    guards_models=False,
    has_stars=True,
    has_error_details=True,
)
# The same cores
_A3 = _A2._replace(family="A3", default_soc="Ascend910_9391", has_dsa_dropout=False)
_950 = Chip(
    family="950",
    default_soc="Ascend950PR_9599",
    arch=3510,
    streams=1984,
    events=65536,
    notifies=65535,
    has_bf16=True,
    has_infinities=True,
    fixed_overflow_switch=None,
    can_saturate=False,
    hf32_bits=10,
    has_split_cores=True,
    has_buffer_kernels=False,
    has_register_kernels=True,
    has_simt=True,
    has_dsa=False,
    has_dsa_dropout=False,
    reduces_int64=True,
    sorts_float=True,
    has_every_convolution=True,
    has_ported_kernels=False,
    has_quantized_matmul=True,
    has_inference_weights=False,
    has_ddr=False,
    copies_2d_within_device=True,
    pads_allocations=False,
    has_gigabyte_pages=True,
    maps_host_memory=True,
    has_huge_streams=True,
    has_batch_copies=True,
    has_value_tasks=True,
    reduces_only_sums=False,
    has_capture=True,
    has_software_queues=True,
    needs_end_task=True,
    guards_models=True,
    has_stars=True,
    has_error_details=True,
)

FAMILIES = {chip.family: chip for chip in (_310P, _310B, _910, _A2, _A3, _950)}

# The sets that recur in the vendor's support tables. They are spelled out, so that a new family
# joins each by decision.
EVERY_PRODUCT = "310P 310B 910 A2 A3 950"
USUAL_PRODUCTS = "310P 910 A2 A3 950"
BEFORE_950 = "310P 910 A2 A3"
SINCE_910 = "910 A2 A3 950"
SINCE_910_AND_310B = "310B 910 A2 A3 950"
SINCE_A2 = "A2 A3 950"
SINCE_A2_AND_310P = "310P A2 A3 950"
FROM_910_TO_A3 = "910 A2 A3"
A2_AND_A3 = "A2 A3"


class Product(NamedTuple):
    soc: str
    family: str
    cube_cores: int
    vector_cores: int
    ai_cpus: int
    memory: int
    l2_cache: int

    @property
    def chip(self) -> Chip:
        return FAMILIES[self.family]

    @property
    def kept_memory(self) -> int:
        """What an idle card does not offer. The one figure that we have is of a 910B2."""
        return 3384 * _MIB if self.family == "A2" and self.memory == 64 * _GIB else 0

    @property
    def note(self) -> str:
        """A line for whoever chose it, if its name is often taken for another product's."""
        if self.soc != "Ascend910B":
            return ""
        return (
            "aclnn-emu: note: 910B is the first-generation Ascend 910, which has no BF16; "
            "for an Atlas A2 card (910B1 to 910B4), use --soc A2\n"
        )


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
