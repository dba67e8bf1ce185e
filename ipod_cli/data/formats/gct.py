"""GenePattern's GCT files, whose first two lines give the version and the shape."""

import re
from dataclasses import replace

from ipod_cli.data.formats.frame import Frame
from ipod_cli.errors import InputError

_PREAMBLE = re.compile(rb"#1\.[23]\s+(\d+)\t(\d+)(?:\t(\d+)\t(\d+))?\s")


def apply_gct_preamble(frame: Frame, start: bytes) -> Frame:
    """Mark the names and descriptions of a file that starts with `start`, if it is GCT."""
    if not (preamble := _PREAMBLE.match(start)):
        return frame
    variables, samples = int(preamble[1]), int(preamble[2])
    described = 1 + int(preamble[3] or 1)
    if preamble[4] and int(preamble[4]):
        raise InputError("this GCT 1.3 file has rows that describe the samples: save it as GCT 1.2")
    if (len(frame.values), len(frame.names) - described) != (variables, samples):
        raise InputError(
            f"line 2 promises {variables:,} rows of {samples:,} samples, but there are "
            f"{len(frame.values):,} of {len(frame.names) - described:,}: the file may be cut off"
        )
    for column in range(described):
        frame = frame.with_text(column)
    strays = {column: sentence for column, sentence in frame.strays.items() if column >= described}
    return replace(frame, strays=strays, label_column=0, variables_in_rows=True)
