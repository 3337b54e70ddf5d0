"""From a path or text to a description, whatever its format."""

import os
from dataclasses import replace
from pathlib import Path

from armwright.errors import DescriptionError
from armwright.formats.urdf import read_urdf
from armwright.formats.xml import parse_xml
from armwright.model.description import Description

Source = str | bytes | os.PathLike[str]


def read_description(source: Source) -> Description:
    if isinstance(source, bytes) or (
        isinstance(source, str) and source.lstrip("\ufeff \t\r\n").startswith("<")
    ):
        return read_urdf(parse_xml(source, "<text>"), "<text>")
    try:
        data = Path(source).read_bytes()
    except OSError as error:
        raise DescriptionError(f"Cannot read {source}: {error.strerror}.") from None
    description = read_urdf(parse_xml(data, str(source)), str(source))
    return replace(description, source=os.path.abspath(source))
