"""Filling in the templates."""

import functools
import textwrap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends.c import Precision
from armwright.export import text

_WIDTH = 100


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.jinja").render(values)


def c_array(values: ArrayLike, precision: Precision, indent: int = 4) -> str:
    """An initialiser of all the numbers, on several lines if they are many."""
    listed = ", ".join(map(precision.literal, np.ravel(values).astype(float).tolist()))
    if len(listed) + indent <= _WIDTH - 20:
        return f"{{{listed}}}"
    margin = " " * indent
    lines = textwrap.fill(
        listed, _WIDTH, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False
    )
    return f"{{\n{lines}}}"


@functools.cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("armwright.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        comment=text.comment, c_string=text.c_string, c_array=c_array, xml=text.xml_text, yaml=text.yaml_value
    )
    return environment
