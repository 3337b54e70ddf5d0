"""XML as robot files use it: read as leniently as ROS does, with line numbers for messages."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from copy import copy as shallow_copy
from typing import Any, NoReturn, cast
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import DescriptionError
from armwright.findings import Finding

MOST_NESTING = 100
MOST_MJCF_NESTING = 490  # its bodies nest; MuJoCo itself stops at 500
MOST_ELEMENTS = 250_000

_NUMBER = re.compile(r"[+-]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]+)?|(?ai:inf|infinity))")
_COMMENT = re.compile(rb"<!--(.*?)(?=-->|\Z)", re.DOTALL)
_DOUBLE_DASH = re.compile(rb"-(?=-|\Z)")
_BEFORE_DECLARATION = re.compile(rb"\A(\xef\xbb\xbf)?((?:\s|<!--.*?-->)++)(<\?xml\s[^>]*>)", re.DOTALL)
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*?encoding\s*=\s*["'](?!utf-16)([\w.-]+)""", re.IGNORECASE)
_DRAKE_NAMESPACE = "http://drake.mit.edu"
_MERGE_MARKER = re.compile(rb"^(<{7}|>{7})[ \r\n]", re.MULTILINE)
_ENDS_EARLY = {expat.errors.XML_ERROR_NO_ELEMENTS, expat.errors.XML_ERROR_UNCLOSED_TOKEN}


class Node(ElementTree.Element):
    """An element that knows where it stands. Tags keep their prefixes, declared or not."""

    place = ""
    owner: tuple[str, str] | None = None  # the tag and name of the nearest enclosing element that has one

    def error(self, message: str) -> DescriptionError:
        """An error that names the file, the line, and the link or joint."""
        return DescriptionError(self.located(message))

    def note(self, message: str, *, warn: bool = True, code: str = "ignored") -> Finding:
        named = self._named()
        return Finding("warning" if warn else "note", code, named[1] if named else "", self.located(message))

    def located(self, message: str) -> str:
        named = self._named()
        within = f", in {named[0]} {named[1]!r}" if named else ""
        return f"{self.place}{within}: {message}"

    def _named(self) -> tuple[str, str] | None:
        return (self.tag, self.attrib["name"]) if "name" in self.attrib else self.owner

    def all(self, path: str) -> list[Node]:
        """The elements at a path of tags, such as 'axis/limit'."""
        if "/" not in path:
            found: list[Any] = self.findall(path)  # a single tag is matched as it is, prefix and all
            return found
        tag, _, rest = path.partition("/")
        return [node for child in self.all(tag) for node in child.all(rest)]

    def optional(self, path: str) -> Node | None:
        """The first element at a path: the one that ROS and Gazebo read where a file repeats it."""
        if "/" not in path:
            return cast("Node | None", self.find(path))
        return next(iter(self.all(path)), None)

    def one(self, path: str) -> Node:
        found = self.optional(path)
        if found is None:
            raise self.error(f"<{self.tag}> needs a <{path}>.")
        return found

    def elements(self) -> list[Node]:
        """The children, without comments."""
        return [child for child in self if isinstance(child, Node)]

    def descendants(self) -> list[Node]:
        """Itself and every element within it, in the order of the file."""
        return [node for node in self.iter() if isinstance(node, Node)]

    @property
    def content(self) -> str:
        """The text, without comments and the space round it."""
        return "".join([self.text or "", *(child.tail or "" for child in self)]).strip()

    def attribute(self, key: str) -> str:
        if key not in self.attrib:
            raise self._lacks(key)
        return self.attrib[key]

    def _lacks(self, key: str | None) -> DescriptionError:
        return self.error(f"<{self.tag}> needs the attribute {key!r}.")

    def numbers(self, key: str | None, count: int, default: Sequence[float] | None = None) -> list[float]:
        """The numbers in an attribute, or in the text if `key` is None."""
        text = self.content if key is None else self.get(key)
        if text is None:
            if default is None:
                raise self._lacks(key)
            return list(default)
        if text == "0 0 0" and count == 3:  # about half of all
            return [0.0, 0.0, 0.0]
        words = text.split()
        if len(words) == count and all(map(_NUMBER.fullmatch, words)):
            return list(map(float, words))
        hint = " Write a decimal point, and spaces between numbers." if "," in text else ""
        if "${" in text or "$(" in text:
            hint = " This is xacro: name the file *.xacro to have it expanded."
        what = f"<{self.tag}>" if key is None else f"{key!r} of <{self.tag}>"
        expected = "a number" if count == 1 else f"{count} numbers"
        raise self.error(f'{what} must be {expected}, not "{text[:80]}".{hint}')

    def number(self, key: str | None, default: float | None = None) -> float:
        text = self.content if key is None else self.get(key)
        if text is None and default is not None:
            return default
        return float(text) if text and _NUMBER.fullmatch(text) else self.numbers(key, 1)[0]


def parse_xml(data: bytes | str, source: str) -> Node:
    """The root element. Entities are refused, so nothing expands and nothing else is opened."""
    data, encoding = _prepared(data, source)
    parser = expat.ParserCreate(encoding)
    builder = ElementTree.TreeBuilder(Node, insert_comments=True)
    outside: list[Any] = []  # comments round the root, such as a licence, which saving must keep
    owners: list[tuple[str, str] | None] = [None]
    count, most_nesting = 0, MOST_NESTING

    def refuse(cause: str) -> NoReturn:
        raise DescriptionError(f"{source}, line {parser.CurrentLineNumber}: {cause}")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count, most_nesting
        count += 1
        if count == 1 and tag == "mujoco":
            most_nesting = MOST_MJCF_NESTING
        if len(owners) > most_nesting or count > MOST_ELEMENTS:
            refuse(f"the limits are {MOST_ELEMENTS:,} elements, nested {most_nesting} deep.")
        node: Any = builder.start(tag, attributes)
        node.place, node.owner = f"{source}, line {parser.CurrentLineNumber}", owners[-1]
        owners.append((tag, attributes["name"]) if "name" in attributes and count > 1 else owners[-1])

    def end(tag: str) -> None:
        owners.pop()
        builder.end(tag)

    def comment(text: str) -> None:
        if len(owners) > 1:
            builder.comment(text)
        else:
            outside.append(ElementTree.Comment(text))

    def entity(name: str, *_: Any) -> None:
        refuse(f"the XML entity {name!r} is refused, as entities can expand without bound. Write it out.")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.CommentHandler = builder.data, comment
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        parser.Parse(data, True)
    except DescriptionError:
        raise
    except expat.ExpatError as error:
        raise DescriptionError(f"{source}, line {error.lineno}: {_explain(error, data)}") from None
    except (ValueError, LookupError) as error:
        raise DescriptionError(f"{source}: cannot read its encoding ({error}). Save it as UTF-8.") from None
    # These refer to the parser, and such a cycle would keep the whole tree in memory.
    parser.StartElementHandler = parser.EntityDeclHandler = parser.SkippedEntityHandler = None
    root = cast(Node, builder.close())
    root[:0] = outside
    return _with_usual_drake_prefix(_without_root_prefix(root))


def _prepared(data: bytes | str, source: str) -> tuple[bytes, str | None]:
    """Bytes that expat accepts where ROS would, with no line moved, and their encoding if it is settled.

    ROS allows space and comments before the declaration, and '--' in comments. Expat itself decodes
    UTF-8 and UTF-16, but not the other multi-byte encodings that a file may declare.
    """
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    raw, encoding = _BEFORE_DECLARATION.sub(rb"\3\2", raw), "utf-8" if isinstance(data, str) else None
    if encoding is None and (declared := _DECLARED_ENCODING.match(raw)):
        try:
            raw, encoding = raw.decode(declared[1].decode()).encode(), "utf-8"
        except (ValueError, LookupError) as error:
            raise DescriptionError(f"{source} is not in the encoding that it declares: {error}.") from None
    return _COMMENT.sub(lambda comment: b"<!--" + _DOUBLE_DASH.sub(b"=", comment[1]), raw), encoding


def _explain(error: expat.ExpatError, data: bytes) -> str:
    cause = expat.ErrorString(error.code)
    if _MERGE_MARKER.search(data):
        return "the file holds the markers of a merge conflict (<<<<<<<). Resolve the conflict."
    if cause in _ENDS_EARLY:
        return "the XML ends before all its elements are closed. The file is empty or truncated."
    line = b"".join(data.splitlines()[error.lineno - 1 : error.lineno])
    hint = (
        ""
        if line.isascii() or cause != expat.errors.XML_ERROR_INVALID_TOKEN
        else " If it is not UTF-8, its XML declaration must name the encoding."
    )
    return f"broken XML at column {error.offset + 1}: {cause}.{hint}"


def _without_root_prefix(root: Node) -> Node:
    """<u:robot xmlns:u="..."> is the same robot as <robot>."""
    prefix = root.tag[: root.tag.rfind(":") + 1]
    if prefix:
        for node in root.descendants():
            node.tag = node.tag.removeprefix(prefix)
            node.owner = node.owner and (node.owner[0].removeprefix(prefix), node.owner[1])
    return root


def _with_usual_drake_prefix(root: Node) -> Node:
    """Tools that rewrite XML rename prefixes, as ElementTree does `drake` to `ns0`."""
    for declaration, uri in list(root.attrib.items()):
        prefix = declaration.removeprefix("xmlns:")
        if uri == _DRAKE_NAMESPACE and prefix not in (declaration, "drake"):
            usual = functools.partial(re.compile(f"^{re.escape(prefix)}:").sub, "drake:")
            root.set("xmlns:drake", root.attrib.pop(declaration))
            for node in root.descendants():
                node.tag, node.attrib = usual(node.tag), {usual(key): value for key, value in node.items()}
    return root


def add(parent: ElementTree.Element, tag: str, **attributes: Any) -> Node:
    """A new last child."""
    child = Node(tag)
    set_attributes(child, **attributes)
    parent.append(child)
    return child


def set_attributes(node: ElementTree.Element, **attributes: Any) -> None:
    for key, value in attributes.items():
        node.set(key, value if isinstance(value, str) else written(value))


def written(value: ArrayLike) -> str:
    """Numbers with every digit, and infinity as the 1e16 that all readers take."""
    numbers = np.nan_to_num(np.ravel(value) + 0.0, posinf=1e16, neginf=-1e16)
    return " ".join(repr(number).removesuffix(".0") for number in numbers.tolist())


def copy_of(node: ElementTree.Element) -> Node:
    copy = Node(node.tag, node.attrib)
    copy.text, copy.tail = node.text, node.tail
    copy.extend([copy_of(child) if isinstance(child.tag, str) else shallow_copy(child) for child in node])
    return copy


def document(root: ElementTree.Element) -> str:
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
