"""Corrects the function that addr2line names in a stripped module."""

import functools
import struct

from elftools.elf.elffile import ELFFile


@functools.lru_cache(maxsize=16)
def _exported_ranges(module: str) -> list[range] | None:
    """None if the module is not stripped, or cannot be read."""
    try:
        with open(module, "rb") as file:
            elf = ELFFile(file)
            table = elf.get_section_by_name(".dynsym")
            if table is None or elf.get_section_by_name(".symtab") is not None:
                return None
            # A framework exports 100,000 symbols, and making an object of each takes seconds.
            symbols = struct.iter_unpack("<8xQQ", table.data())
            return [range(start, start + size) for start, size in symbols]
    except Exception:  # pyelftools lets errors of many kinds out of a damaged file
        return None


def is_in_a_named_function(module: str, offset: int) -> bool:
    """In a stripped module addr2line names the nearest export, even if that ends earlier."""
    ranges = _exported_ranges(module)
    return ranges is None or any(offset in each for each in ranges)
