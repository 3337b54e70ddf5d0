"""The pairs of links that MoveIt's SRDF says are never tested for contact."""

import os
from collections.abc import Mapping
from dataclasses import replace

from armwright.errors import DescriptionError, InputError, listed, unknown_name
from armwright.files import PathLike
from armwright.findings import Finding
from armwright.formats.reading import read_expanded
from armwright.model.description import Description

MOST_PAIRS = 1_000_000
_TAGS = {
    "disable_default_collisions": ("link",),
    "enable_collisions": ("link1", "link2"),
    "disable_collisions": ("link1", "link2"),
}


def with_srdf(description: Description, path: PathLike, packages: Mapping[str, PathLike]) -> Description:
    """As in MoveIt, links' defaults come first, then the enabled pairs, and last the disabled ones."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"srdf must be the path of a file, not a {type(path).__name__}.")
    name = os.path.expanduser(path)
    root, included = read_expanded(name, packages)
    if root.tag != "robot" or root.all("link"):
        raise root.error("this is not an SRDF, which is a <robot> of groups and <disable_collisions>.")
    entries = {
        tag: [tuple(node.attribute(key).strip() for key in keys) for node in root.all(tag)]
        for tag, keys in _TAGS.items()
    }
    links, notes = dict.fromkeys(link.name for link in description.links), list(description.notes)
    named = dict.fromkeys(link for rows in entries.values() for row in rows for link in row)
    if unknown := [link for link in named if link not in links]:
        if len(unknown) == len(named):
            raise DescriptionError(f"{name} is for another robot. {unknown_name('link', unknown[0], links)}")
        message = f"{name} names {listed(unknown)}, which the robot lacks. Those pairs are not used."
        notes.append(Finding("warning", "srdf", description.name, message))
    defaults, enabled, disabled = ([r for r in rows if set(r) <= links.keys()] for rows in entries.values())
    if len(defaults) * len(links) > MOST_PAIRS:
        raise DescriptionError(f"{name} disables more than the limit of {MOST_PAIRS:,} pairs.")

    by_default = [(link, other) for (link,) in defaults for other in links]
    pairs = {frozenset(pair): pair for pair in (*description.excluded_pairs, *by_default)}
    for pair in enabled:
        pairs.pop(frozenset(pair), None)
    pairs |= {frozenset((a, b)): (a, b) for a, b in disabled}
    return replace(
        description,
        excluded_pairs=[(a, b) for a, b in pairs.values() if a != b],
        other_sources=(*description.other_sources, os.path.abspath(name), *included),
        notes=tuple(notes),
    )
