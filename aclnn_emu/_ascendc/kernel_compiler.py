"""`bisheng` in a toolkit root: the vendor's compiler, for the builds that users keep.

It takes the root and then the C++ compiler's arguments. Each source is preprocessed, has its
launches rewritten, and is then compiled. Our CMake files also use these, ahead of the rest:

    --launch-headers FOLDER SOURCE...   write aclrtlaunch_NAME.h for each kernel, and nothing else
    --library, --binary                 add launch functions, or descriptions, for the kernels
    --through                           the compiler's command follows
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from aclnn_emu._ascendc import compiler, launch_functions
from aclnn_emu._ascendc.cores import ARCHITECTURES, USUAL_ARCH, arch_macros
from aclnn_emu._ascendc.source_text import with_plain_launches
from aclnn_emu._ascendc.spellings import KERNEL_FOLDER
from aclnn_emu._base.compilers import compiler as find_compiler
from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._base.products import find_product

_SOURCES = (".asc", ".cpp", ".cc", ".cxx", ".c++")
_WITH_VALUE = (
    "-o",
    "-x",
    "-MF",
    "-MT",
    "-MQ",
    "-I",
    "-D",
    "-U",
    "-include",
    "-isystem",
    "-L",
    "-l",
)
_OURS = ("--npu-arch=", "--npu-soc=", "--library", "--binary", "--through")
_VENDORS = ("--cce-", "--asc-", "--run-mode", "--sanitizer", "-xasc", "-xcce")
_LINKING = r"-[olL]|-c$|-Wl,|-shared"
_PREPROCESSING = r"-[MIDU]|-include|-isystem|-idirafter"
_QUIET = ["-Wno-unknown-pragmas", "-Wno-attributes"]
_KERNEL_HEADER = "aclnn_emu_ascendc/kernel.h"


def _arch(words: list[str]) -> int:
    for word in reversed(words):
        flag, _, value = word.partition("=")
        if flag == "--npu-soc" and (product := find_product(value)):
            return product.chip.arch
        if flag == "--npu-arch":
            known = {f"dav-{arch}": arch for arch in ARCHITECTURES}
            if value.lower() not in known:
                raise ToolkitError(
                    f"{word} names no architecture", f"use one of {', '.join(known)}"
                )
            return known[value.lower()]
    product = find_product(os.environ.get("ACLNN_EMU_SOC", ""))
    return product.chip.arch if product else USUAL_ARCH


def _arguments(words: list[str]) -> list[list[str]]:
    """Each option with its value."""
    grouped: list[list[str]] = []
    for word in words:
        if grouped and grouped[-1] in ([each] for each in _WITH_VALUE):
            grouped[-1].append(word)
        elif not word.startswith(_OURS + _VENDORS):
            grouped.append([word])
    return [each for each in grouped if each[0] != "-x"]


def _run(command: list[str], what: str) -> None:
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    if result.returncode:
        raise compiler.explained(what, result.stderr)
    sys.stderr.write(result.stderr)


def _rewritten(text: str, words: list[str]) -> str:
    if "--library" in words or "--binary" in words:
        text = launch_functions.with_additions(text, "--binary" in words)
    text = re.sub(r"\b__global__\b", " " * len("__global__"), with_plain_launches(text))
    # The one instruction that kernels write by hand.
    return re.sub(r'\b_*asm_*(?: _*volatile_*)?\s*\("trap;?"\)', "AscendC::Trap()", text)


def _compile(root: str, words: list[str], scratch: Path) -> None:
    arguments = _arguments(words)
    driver = [] if "--through" in words else find_compiler("CXX")
    while "--through" in words and arguments and not arguments[0][0].startswith("-"):
        driver += arguments.pop(0)
    driver += ["-ffp-contract=off"]
    options = [each for each in arguments if each[0].startswith("-")]
    sources = [
        each for each in arguments if each not in options and each[0].lower().endswith(_SOURCES)
    ]
    preprocess = [
        *driver,
        *_words(options, _LINKING),
        *compiler.DIALECT,
        *arch_macros(_arch(words)),
    ]
    preprocess += [f"-I{root}/include", f"-I{root}/{KERNEL_FOLDER}"]
    preprocess += ["-D__global__=__global__", "-include", _KERNEL_HEADER]
    what = " and ".join(each[0] for each in sources) or "the program"
    for number, source in enumerate(sources):
        target = scratch / str(number) / Path(source[0]).with_suffix(".ii").name
        target.parent.mkdir()
        _run([*preprocess, "-E", "-x", "c++", source[0], "-o", str(target)], source[0])
        compiler.write_source(target, _rewritten(compiler.read_source(target), words))
        source[0] = str(target)
    libraries = [] if "-c" in words else [f"-L{root}/lib64", "-lascendcl"]
    _run(
        [*driver, *_words(arguments, _PREPROCESSING), *compiler.DIALECT, *_QUIET, *libraries], what
    )


def _words(arguments: list[list[str]], unwanted: str) -> list[str]:
    return [word for each in arguments if not re.match(unwanted, each[0]) for word in each]


def main(root: str, words: list[str]) -> int:
    try:
        if words[:1] == ["--launch-headers"]:
            for source in words[2:]:
                launch_functions.write_headers(compiler.read_source(Path(source)), Path(words[1]))
            return 0
        with tempfile.TemporaryDirectory() as scratch:
            _compile(root, words, Path(scratch))
    except (ToolkitError, OSError) as error:
        print(f"{getattr(error, 'compiler_output', '')}aclnn-emu: error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
