"""Our TOML formats, each of which starts with its version."""

import tomllib
from typing import Any

from armwright.errors import InputError
from armwright.files import decode


def parse_toml(data: bytes, source: str, kind: str, version: int) -> dict[str, Any]:
    """The keys of a file, less `version`. `kind` names its format, as in "a scenario"."""
    text = decode(data, source)
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{source}: the TOML is nested too deeply.") from None
    except ValueError as error:
        cause = "holds the markers of a merge conflict" if b"<<<<<<<" in data else "is not valid TOML"
        raise InputError(f"{source} {cause}: {error}.") from None
    if (stated := values.pop("version", None)) is None:
        raise InputError(f"{source}: {kind} starts with 'version = {version}'.")
    if str(stated).removesuffix(".0") != str(version):
        raise InputError(f"{source} has version {stated!r}, and only {version} is known. Upgrade Armwright.")
    return values
