"""The view command: writes the page of a trace."""

import sys
from argparse import Namespace
from pathlib import Path

from aclnn_emu._base.settings import SettingError
from aclnn_emu._trace.drawing import draw, is_page


def _may_be_replaced(path: Path) -> bool:
    is_empty = not path.is_file() or not path.stat().st_size
    return is_empty or path.suffix.lower() in (".html", ".htm") or is_page(path)


def view(options: Namespace) -> int:
    page, omissions = draw(options.trace)
    output = Path(options.output or Path(options.trace).with_suffix(".html"))
    if output.exists() and output.samefile(options.trace):
        raise SettingError(
            f"the page would replace the trace {output}\n  fix: name another with -o"
        )
    try:
        if not _may_be_replaced(output):
            raise SettingError(
                f"the page would replace {output}, which is no page\n"
                "  fix: name a new file or an .html with -o"
            )
        output.write_text(page, "utf-8")
    except OSError as error:
        raise SettingError(f"cannot write the page to {output}: {error.strerror}") from None
    for note in omissions:
        print(f"aclnn-emu: note: {note}", file=sys.stderr)
    print(output)
    return 0
