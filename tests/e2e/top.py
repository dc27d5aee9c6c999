"""Reads the table of `jitsym top`."""

import re
from collections import namedtuple

Row = namedtuple("Row", "cpu pid process container runtime tier function")


def rows_of(text):
    """Each column begins where its heading does."""
    lines = text.splitlines()
    if len(lines) < 2 or "FUNCTION" not in lines[1]:
        return []
    starts = {found[0].lower(): found.start() for found in re.finditer(r"[A-Z]+", lines[1][14:])}
    ends = dict(zip(starts, [*list(starts.values())[1:], None], strict=True))
    return [
        Row(
            *(float(line[:6]), int(line[6:14])),
            *(
                line[14:][starts[n] : ends[n]].strip() if n in starts else ""
                for n in Row._fields[2:]
            ),
        )
        for line in lines[2:]
        if re.match(r" *\d+\.\d +\d+ ", line)
    ]
