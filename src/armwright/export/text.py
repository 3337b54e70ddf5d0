"""Filling in the templates: numbers, and users' names as identifiers or as text in each kind of file."""

import functools
import html
import math
import re
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import yaml
from numpy.typing import ArrayLike

from armwright.backends.precision import Precision
from armwright.errors import InputError

_WIDTH = 100
_LONGEST_NAME = 40
_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum
explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not
not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return
short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
# Headers that a file of the same name would hide, and the macros and functions that the code can see.
_LIBRARY = """
assert complex ctype errno features limits linux locale math signal stdarg stdbool stddef stdint stdio stdlib
string time unix main std NULL NAN INFINITY EOF atan2 cos exp fabs fmax fmin isfinite log rint sin sqrt
"""
_RESERVED = frozenset((_KEYWORDS + _LIBRARY).split())
_LOCAL = re.compile(r"[cinrsv]\d+")  # the names in generated statements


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


def inline_sines(code: str) -> str:
    """Generated statements, calling the macros of sine.c.jinja in place of libm's functions of doubles."""
    return re.sub(r"\b(sin|cos)\(", lambda call: {"sin": "SINE(", "cos": "COSINE("}[call[1]], code)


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
        inline_sines=inline_sines,
        comment=comment,
        c_string=c_string,
        c_array=c_array,
        xml=xml_text,
        yaml=yaml_value,
    )
    return environment


def require_word(kind: str, name: object, letters: str = "A-Za-z") -> str:
    """A name that can be part of an identifier or a file's name as it is."""
    rule = rf"[{letters}](_?[{letters}0-9])*"
    if not isinstance(name, str) or len(name) > _LONGEST_NAME or not re.fullmatch(rule, name):
        case = "" if "A" in letters else "lower-case "
        raise InputError(
            f"{kind} must be up to {_LONGEST_NAME} {case}letters, digits and single underscores between "
            f"them, starting with a letter, such as my_arm, not {name!r}."
        )
    return name


def require_name(kind: str, name: object, letters: str = "A-Za-z") -> str:
    """A word that can be the whole of an identifier or a header's name."""
    word = require_word(kind, name, letters)
    if word.lower() in _RESERVED:
        raise InputError(f"{kind} cannot be {word!r}, which C or C++ needs for something else.")
    return word


def identifiers(names: Iterable[object], taken: Iterable[str] = ()) -> list[str]:
    """A distinct identifier for each name, valid in C and C++, and as like it as can be."""
    made, avoided = [], set(taken)
    for name in names:
        word = re.sub("[^A-Za-z0-9]+", "_", str(name)).strip("_")
        word = word if word[:1].isalpha() else f"x{word}"
        while word in _RESERVED or word in avoided or _LOCAL.fullmatch(word):
            word += "x" if word.endswith("_") else "_"
        avoided.add(word)
        made.append(word)
    return made


def comment(text: object) -> str:
    """On one line, and unable to end or open a comment of C, or form a trigraph. Quoted, unless plain."""
    if re.fullmatch(r"[\w.-]+", str(text)):
        return str(text)
    return re.sub(r"(?<=/)\*|\*(?=/)|(?<=\?)\?", lambda found: f"\\x{ord(found[0]):x}", repr(str(text)))


def c_string(text: str) -> str:
    """A literal of the UTF-8 bytes, in ASCII."""
    plain = re.compile(r"[\w .,:;/()+-]", re.ASCII)
    encoded = text.encode(errors="replace")
    return '"{}"'.format("".join(chr(b) if plain.match(chr(b)) else f"\\{b:03o}" for b in encoded))


def xml_text(text: str) -> str:
    """XML cannot hold control characters even as references, so those are spelt out as in a comment."""
    return html.escape(comment(text))


def yaml_value(value: object) -> str:
    """Text always has quotes: ROS would take a bare `y` for a flag, and `1e3` for a number."""
    if isinstance(value, str):
        return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf).strip()
    if isinstance(value, Iterable):
        return f"[{', '.join(map(yaml_value, value))}]"
    return yaml.safe_dump(float(value)).partition("\n")[0]  # type: ignore[arg-type]
