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
_GENERATED = line_directive("/aclnn_emu_ascendc/generated")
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
        if name == "SoftMaxTiling":  # the library's own
            continue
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


def _opening(project: Path, definition: Definition, variant: Variant, text: str) -> str:
    description = loaded_host(project, variant.arch).description
    lines = [
        *_macros(definition, variant),
        *_tiling_structures(description, definition.type, variant.key),
        *_keyed_tilings(text),
    ]
    return _GENERATED + "\n".join(lines) + "\n"


def _entry_of(definition: Definition, text: str) -> Kernel:
    kernels = kernels_in(text)
    named = [each for each in kernels if each.name in (definition.entry, definition.file)]
    return [*named, *kernels, Kernel(definition.entry, [], [], 0)][0]


def _unit(definition: Definition, kernel: Kernel, opening: str, own: str) -> str:
    """The kernel's own text, between our definitions and our entry."""
    renaming = f"#define {kernel.name} {kernel.name}_kernel\n" * _is_in_c_library(kernel.name)
    closing = [
        *_instance(kernel.name, kernel.template_parameters),
        f'extern "C" __attribute__((visibility("default"))) void {ENTRY}(ac_engine *e, void *a)',
        f"{{ aclnn_emu_ascendc::Enter<{len(definition.ports) + 2}>(AclnnEmuKernel, e, a); }}",
    ]
    return f"{opening}{renaming}{own}\n\n{_GENERATED}" + "\n".join(closing) + "\n"


def _compile(command: list[str], definition: Definition, opening: str, own: str) -> Path:
    with builds.build_folder(cache_folder(), command, opening, own) as folder:
        unit, library = folder / "unit.cpp", folder / "kernel.so"
        signatures = own
        if re.search(r"#\s*if", own) or not kernels_in(own):  # then only the preprocessor knows
            probe, expanded = folder / "probe.cpp", folder / "probe.ii"
            compiler.write_source(probe, opening + own)
            keeping = ["-E", "-D__global__=__global__", str(probe)]
            builds.compile_if_changed([*command, *keeping], expanded)
            signatures = compiler.read_source(expanded)
        text = _unit(definition, _entry_of(definition, signatures), opening, own)
        compiler.write_source(unit, text)
        builds.compile_if_changed([*command, *compiler.LINKING, str(unit)], library)
    return library


@functools.cache
def build_kernel(project: Path, definition: Definition, variant: Variant) -> BuiltKernel:
    source = _find_source(project, definition, variant.arch)
    text = compiler.read_source(source)
    opening = _opening(project, definition, variant, text)
    own = line_directive(source) + without_launches(text)
    try:
        command = [*compiler.driver(), *arch_macros(variant.arch), *compiler.user_flags()]
        command += [f"-I{source.parent}", f"-I{project / 'op_kernel'}"]
        command += [*compiler.header_flags("kernel.h"), *repository_flags(project)]
        library = _compile(command, definition, opening, own)
    except builds.BuildFailed as failure:
        raise compiler.explained(f"the kernel {source}", str(failure)) from None
    files = files_for(project / "op_kernel", variant.arch, "*.cpp", "*.h")
    return BuiltKernel(library, any("__gm__" in code_of(compiler.read_source(f)) for f in files))
