"""YAML files as ROS tools write them."""

import math
import reprlib
from pathlib import Path
from typing import Any

import yaml

from armwright.errors import InputError
from armwright.files import PathLike, decode

MOST_BYTES = 200_000_000  # six minutes of a 7-joint trajectory at 1 kHz


class _Loader(yaml.CSafeLoader):
    """Knows the angle tags of ROS's description packages."""


_Loader.add_constructor("!degrees", lambda _, node: math.radians(float(node.value)))
_Loader.add_constructor("!radians", lambda _, node: float(node.value))


def read_yaml(path: PathLike, *, as_text: bool = False) -> Any:
    """The file's one document. `ros2 topic echo` ends it with `---`, which starts an empty one.

    With `as_text` every scalar stays a string, which takes a tenth of the time and memory.
    """
    try:
        if Path(path).stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is larger than the limit of {MOST_BYTES / 1e6:g} MB for a YAML file.")
        text = decode(Path(path).read_bytes(), path)
        documents = list(filter(None, _texts(text) if as_text else yaml.load_all(text, _Loader)))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError, TypeError, KeyError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{path} is not valid YAML: {cause}") from None
    if len(documents) != 1:
        raise InputError(f"{path} must hold one YAML document, not {len(documents)}.")
    return documents[0]


def _texts(text: str) -> list[Any]:
    """The documents as lists, dicts and strings, straight from the parser's events."""
    opened: list[tuple[str | None, list[Any]]] = [(None, [])]  # each open collection's anchor and items
    anchors: dict[str | None, Any] = {}
    value: Any
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            anchor, value = event.anchor, event.value
        elif isinstance(event, yaml.AliasEvent):
            anchor, value = None, anchors[event.anchor]
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, items = opened.pop()
            is_list = isinstance(event, yaml.SequenceEndEvent)
            value = items if is_list else dict(zip(items[::2], items[1::2], strict=True))
        else:
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, []))
            continue
        anchors[anchor] = value
        opened[-1][1].append(value)
    return opened[0][1]


def yaml_number(value: Any, label: str) -> float:
    """A finite number, also where YAML 1.1 takes it for text, as it does 1e-3."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        shown = "nothing" if value is None else reprlib.repr(value)
        raise InputError(f"{label} must be a finite number, not {shown}.")
    return number
