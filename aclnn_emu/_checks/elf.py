"""Reads the little of an ELF file that addr2line gets wrong."""

import contextlib
import mmap
import struct
import zlib

_COMPRESSED, _COMPRESSION_HEADER = 0x800, 24


def text_at(data: bytes, start: int) -> bytes:
    return data[start : data.index(0, start)]


def sections(module: str, *wanted: bytes) -> list[bytes]:
    """Of a little-endian ELF64 file."""
    with open(module, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
        table, size, count, names_at = struct.unpack_from("<40xQ10xHHH", image)
        headers = [struct.unpack_from("<I4xQ8xQQ", image, table + n * size) for n in range(count)]
        *_, start, length = headers[names_at]
        names = image[start : start + length]
        by_name = {text_at(names, name): rest for name, *rest in headers}
        return [
            zlib.decompress(image[start + _COMPRESSION_HEADER : start + length])
            if flags & _COMPRESSED
            else image[start : start + length]
            for flags, start, length in (by_name[name] for name in wanted)
        ]


def function_ranges(module: str) -> list[range] | None:
    """Of the symbols that a stripped module still has. None if it is not stripped."""
    try:
        with contextlib.suppress(KeyError):
            sections(module, b".symtab")
            return None
        (symbols,) = sections(module, b".dynsym")
        return [range(start, start + size) for start, size in struct.iter_unpack("<8xQQ", symbols)]
    except (OSError, ValueError, LookupError, struct.error):
        return None
