"""Where the hand-written headers and C sources of the toolkit are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
# A wheel packs them; in a checkout they are at the top.
_PACKED = PACKAGE / "_toolkit" / "sources"
_TOP = _PACKED if _PACKED.is_dir() else PACKAGE.parent

INCLUDE = _TOP / "include"
LIBRARY_SOURCES = _TOP / "csrc" / "toolkit"
# Copied into the root as they are, but for @ROOT@ and "@IMPORT_PATHS@".
ROOT_FILES = PACKAGE / "_toolkit" / "root_files"
MISTAKES = _TOP / "samples" / "mistakes"
OP_HOST_SOURCES = _TOP / "csrc" / "ascendc" / "host"
