"""Compiles an operator's kernel, for one combination of dtypes and one tiling key."""

import ctypes
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from aclnn_emu._ascendc import compiler
from aclnn_emu._ascendc.cores import arch_macros
from aclnn_emu._ascendc.definitions import Definition
from aclnn_emu._ascendc.projects import files_for, loaded_host, repository_flags
from aclnn_emu._ascendc.source_text import (
    Kernel,
    code_of,
    kernels_in,
    line_directive,
    without_launches,
)
from aclnn_emu._base import builds
from aclnn_emu._base.cache import cache_folder
from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._nn.layout import FORMATS

ENTRY = "aclnn_emu_enter"
_C_TYPES = {
    DType.FLOAT: "float",
    DType.FLOAT16: "half",
    DType.BF16: "bfloat16_t",
    DType.DOUBLE: "double",
    DType.BOOL: "bool",
    DType.INT4: "int4b_t",
    DType.COMPLEX32: "complex32",
    DType.COMPLEX64: "complex64",
    DType.HIFLOAT8: "hifloat8_t",
    DType.FLOAT8_E5M2: "fp8_e5m2_t",
    DType.FLOAT8_E4M3FN: "fp8_e4m3fn_t",
    DType.FLOAT8_E8M0: "fp8_e8m0_t",
} | {DType[f"{u}INT{n}"]: f"{u}INT{n}_t".lower() for u in ("", "U") for n in (8, 16, 32, 64)}
_KEYED_TILING = re.compile(r'REGISTER_TILING_FOR_TILINGKEY\s*\(\s*"([^"\n]+)"\s*,\s*([\w:]+)\s*\)')


class Variant(NamedTuple):
    arch: int
    key: int
    tensors: tuple[tuple[DType, int], ...]  # the dtype and the format of each port


class BuiltKernel(NamedTuple):
    library: Path
    has_raw_pointers: bool  # through which it may write unseen


def _macros(definition: Definition, variant: Variant) -> Iterator[str]:
    """Dtypes and formats are macros, since kernels compare them in #if."""
    yield from (f"#define DT_{dtype} {dtype.value}" for dtype in DType)
    yield from (f"#define FORMAT_{name} {code}" for code, name in FORMATS.items())
    yield f"#define TILING_KEY_VAR {variant.key}UL"
    for port, (dtype, form) in zip(definition.ports, variant.tensors, strict=True):
        is_twin = port in definition.outputs and definition.is_in_place(port)
        name = re.sub(r"\W", "_", port.name).upper() + "_REF" * is_twin
        yield f"#define DTYPE_{name} {_C_TYPES.get(dtype, 'uint8_t')}"
        yield f"#define ORIG_DTYPE_{name} {dtype.value}"
        yield f"#define FORMAT_{name} {form}"


def _tiling_structures(description: dict[str, Any], operator: str, key: int) -> Iterator[str]:
    """For tiling data of the older style, which the kernel sees without including anything."""
    for name, fields in description["tiling_classes"].items():
        members = (f"{kind} {field}{f'[{count}]' * bool(count)};" for kind, field, count in fields)
        yield f"struct alignas(8) {name} {{ {' '.join(members)} }};"
    users = description["tiling_users"]
    if chosen := users.get(f"{operator}_{key}", users.get(operator)):
        yield f"using AclnnEmuTiling = {chosen};"


def _keyed_tilings(text: str) -> Iterator[str]:
    for condition, structure in _KEYED_TILING.findall(text):
        yield f"#if {condition}\n#undef ACLNN_EMU_TILING"
        yield f"#define ACLNN_EMU_TILING {structure}\n#endif"


def _instance(name: str, template_parameters: list[str]) -> Iterator[str]:
    """Defines AclnnEmuKernel, with the template arguments that the tiling key stands for."""
    yield "template <uint64_t> struct AclnnEmuType;"
    for dtype, c_type in _C_TYPES.items():
        yield f"template <> struct AclnnEmuType<{dtype.value}> {{ using type = {c_type}; }};"
    arguments = []
    for place, parameter in enumerate(template_parameters):
        value = f"aclnn_emu_ascendc::UnpackKey(aclnn_emu_key_fields, {place}, TILING_KEY_VAR)"
        is_type = parameter.startswith(("typename", "class"))
        arguments.append(f"AclnnEmuType<{value}>::type" if is_type else value)
    instance = f"{name}<{', '.join(arguments)}>" if arguments else name
    yield f"constexpr auto AclnnEmuKernel = &{instance};"


def _is_in_c_library(name: str) -> bool:
    return any(hasattr(ctypes.CDLL(library), name) for library in ("libm.so.6", "libc.so.6"))


def _find_source(project: Path, definition: Definition, arch: int) -> Path:
    found = files_for(project / "op_kernel", arch, f"{definition.file}.cpp")
    if not found:
        problem = (
            f"{definition.type} has no kernel: {project}/op_kernel lacks {definition.file}.cpp"
        )
        raise ToolkitError(problem, "name the kernel's file after the operator's type")
    return max(found, key=lambda path: len(path.parts))


def _unit(project: Path, definition: Definition, variant: Variant, source: Path, whole: str) -> str:
    """The kernel's own text, between our definitions and our entry."""
    text = compiler.read_source(source)
    kernels = kernels_in(text) or kernels_in(whole)
    named = [each for each in kernels if each.name in (definition.entry, definition.file)]
    name, template_parameters, *_ = [*named, *kernels, Kernel(definition.entry, [], [], 0)][0]
    description = loaded_host(project, variant.arch).description
    before = [
        *_macros(definition, variant),
        *_tiling_structures(description, definition.type, variant.key),
        *_keyed_tilings(text),
        f"#define {name} {name}_kernel" * _is_in_c_library(name),
    ]
    after = [
        *_instance(name, template_parameters),
        f'extern "C" __attribute__((visibility("default"))) void {ENTRY}(ac_engine *e, void *a)',
        f"{{ aclnn_emu_ascendc::Enter<{len(definition.ports) + 2}>(AclnnEmuKernel, e, a); }}",
    ]
    ours = line_directive("/aclnn_emu_ascendc/generated")
    pieces = [*before, line_directive(source) + without_launches(text), "", ours, *after, ""]
    return ours + "\n".join(pieces)


@functools.cache
def build_kernel(project: Path, definition: Definition, variant: Variant) -> BuiltKernel:
    source = _find_source(project, definition, variant.arch)
    files = files_for(project / "op_kernel", variant.arch, "*.cpp", "*.h")
    whole = "\n".join(map(compiler.read_source, files))
    unit = _unit(project, definition, variant, source, whole)
    try:
        command = [*compiler.driver(), *arch_macros(variant.arch), *compiler.user_flags()]
        command += [f"-I{source.parent}", f"-I{project / 'op_kernel'}"]
        command += [
            *compiler.header_flags("kernel.h"),
            *repository_flags(project),
            *compiler.LINKING,
        ]
        with builds.build_folder(cache_folder(), command, unit) as folder:
            compiler.write_source(folder / "unit.cpp", unit)
            builds.compile_if_changed([*command, str(folder / "unit.cpp")], folder / "kernel.so")
    except builds.BuildFailed as failure:
        raise compiler.explained(f"the kernel {source}", str(failure)) from None
    return BuiltKernel(folder / "kernel.so", "__gm__" in code_of(whole))
