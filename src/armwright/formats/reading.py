"""From a path, a built-in name or text to a description, and what its user must be told about it."""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from armwright.errors import DescriptionError, InputError, unknown_name
from armwright.files import PathLike
from armwright.findings import Finding
from armwright.formats.assets import MOST_BYTES, read_bytes
from armwright.formats.dh import read_dh
from armwright.formats.leftovers import leftover_xacro
from armwright.formats.mjcf.reader import read_mjcf
from armwright.formats.sdf.reader import read_sdf
from armwright.formats.urdf.reader import read_urdf
from armwright.formats.xacro import expand_xacro
from armwright.formats.xml import Node, parse_xml
from armwright.model.coupling import Coupling
from armwright.model.description import BUILT_IN, Description, Joint, Link, describing
from armwright.model.edits import lock
from armwright.model.limits import bound_limits
from armwright.model.loops import open_loops
from armwright.model.tree import Tree
from armwright.spatial import Inertia, Transform
from armwright.spatial.inertia import inertia_fault
from armwright.values import as_number

Source = str | bytes | os.PathLike[str]

BUILT_IN_ARMS = ("two_link", "ur5e", "panda", "puma560", "scara")
_READERS = {"robot": read_urdf, "mujoco": read_mjcf, "sdf": read_sdf}
_DATA_SUFFIXES = (".csv", ".tsv", ".npz", ".yaml", ".yml", ".bag", ".db3", ".mcap")
_TEXT = "<text>"
_DH_ROW = re.compile(rb"^[ \t]*\[\[ *joint *\]\]", re.MULTILINE)
_EXPANDED = " (expanded)"  # line numbers count in the expanded text


def read_description(
    source: Source,
    xacro_args: Mapping[str, object] | None = None,
    packages: Mapping[str, PathLike] | None = None,
    locked: Mapping[str, float] | None = None,
) -> Description:
    """The root element tells the format. Only a *.xacro file, or `xacro_args`, lets xacro run.

    Joints are locked before loops are opened, since a locked loop is none.
    """
    if not all(isinstance(given, Mapping | None) for given in (xacro_args, packages)):
        raise InputError("xacro_args and packages map names to values, as in {'ur_type': 'ur5e'}.")
    read = functools.partial(_read, xacro_args=xacro_args, packages=packages or {})
    if isinstance(source, bytes) or (isinstance(source, str) and re.search(r"\A\ufeff?\s*<|\n", source)):
        if len(source) > MOST_BYTES:
            raise DescriptionError(f"The text is larger than the limit of {MOST_BYTES >> 20} MiB.")
        description = read(source, _TEXT, os.getcwd())
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a path, a built-in name or a file's text, not a {type(source).__name__}.")
    elif "://" in (name := os.path.expanduser(source)):
        raise DescriptionError(f"Cannot read {name}: only files on this disk are read. Give its path.")
    elif not os.path.isfile(name) and re.fullmatch(r"[\w -]*", name):
        description = _built_in(name)
    elif Path(name).suffix.lower() in _DATA_SUFFIXES:
        raise DescriptionError(f"{name} is named as data. A robot is a URDF, xacro, MJCF, SDF or DH file.")
    else:
        path = os.path.abspath(name)
        description = replace(read(read_bytes(name), name, os.path.dirname(path)), source=path)
    if xacro_args and not description.place.endswith(_EXPANDED):
        raise InputError(f"Robot {description.name!r} is not read from xacro, so it takes no arguments.")
    return open_loops(description if locked is None else lock(description, locked))


def is_xacro(path: str) -> bool:
    return ".xacro" in Path(path.lower()).suffixes


def read_expanded(path: str, packages: Mapping[str, PathLike]) -> tuple[Node, tuple[str, ...]]:
    """The root of an XML file that is no robot, with no xacro left in it, and the files that it included."""
    data = read_bytes(path)
    root, included = parse_xml(data, path), tuple[str, ...]()
    if is_xacro(path):
        text, included = expand_xacro(data, path, os.path.dirname(os.path.abspath(path)), {}, packages)
        root = parse_xml(text, path + _EXPANDED)
    for node in root.descendants():
        if node.tag.startswith("xacro:"):
            raise node.error(f"<{node.tag}> is xacro, which is code. Name the file *.xacro to have it run.")
    return root, included


@functools.lru_cache(16)
def _built_in(name: str) -> Description:
    key = next((arm for arm in BUILT_IN_ARMS if _squeezed(arm) == _squeezed(name)), None)
    if key is None:
        raise DescriptionError(
            f"There is no file {name!r}. {unknown_name('built-in arm', name, BUILT_IN_ARMS)}"
        )
    if key == "two_link":
        return replace(describe_two_link(), place=BUILT_IN)
    arm = read_dh((Path(__file__).parent / "arms" / f"{key}.toml").read_bytes(), BUILT_IN)
    nominal = Finding("note", "shapes", key, "The SCARA's shapes are nominal, and not the real arm's.")
    return replace(arm, notes=(nominal,)) if key == "scara" else arm


def _squeezed(name: str) -> str:
    return re.sub("[-_ ]", "", name.lower())


def _read(
    data: str | bytes,
    name: str,
    folder: str,
    xacro_args: Mapping[str, object] | None,
    packages: Mapping[str, PathLike],
) -> Description:
    raw = data.encode(errors="replace") if isinstance(data, str) else data
    if name.lower().endswith(".toml") or (name == _TEXT and b"[[" in raw and _DH_ROW.search(raw)):
        return read_dh(raw, name, folder)
    root = parse_xml(data, name)
    if xacro_args is None and not is_xacro(name):
        return _read_xml(root, name, folder)
    text, included = expand_xacro(data, name, folder, xacro_args or {}, packages)
    expanded = name + _EXPANDED
    description = _read_xml(parse_xml(text, expanded), expanded, folder)
    return replace(description, other_sources=(*description.other_sources, *included))


@describing
def _read_xml(root: Node, name: str, folder: str) -> Description:
    if root.tag not in _READERS:
        raise root.error(f"the root is <{root.tag}>, not URDF's <robot>, MJCF's <mujoco> or SDF's <sdf>.")
    leftovers = tuple(leftover_xacro(root))
    description = _READERS[root.tag](root, name, folder)
    return replace(description, notes=(*description.notes, *leftovers)) if leftovers else description


def describe_two_link(m1: float = 1.0, m2: float = 1.0, l1: float = 1.0, l2: float = 1.0) -> Description:
    """The textbook arm in the x-y plane: gravity along -y, point masses at the link ends, q1 from x."""
    for name, value in {"m1": m1, "m2": m2, "l1": l1, "l2": l2}.items():
        if as_number(name, value) < 0:
            raise InputError(f"{name} must not be negative, but it is {value}.")
    elbow, tip = (Transform(translation=np.array([length, 0.0, 0.0])) for length in (l1, l2))
    links = (
        Link("base"),
        Link("link1", Inertia(m1).transformed(elbow)),
        Link("link2", Inertia(m2).transformed(tip)),
        Link("tip"),
    )
    joints = (
        Joint("joint1", "continuous", "base", "link1"),
        Joint("joint2", "continuous", "link1", "link2", elbow),
        Joint("tip_mount", "fixed", "link2", "tip", tip),
    )
    return Description("two_link", links, joints, gravity=np.array([0.0, -9.81, 0.0]))


def load_findings(description: Description) -> Iterator[Finding]:
    yield from description.notes
    yield from lock_findings(description)
    # A follower's range that binds its leader is no fault of the file, so only `check` tells of it.
    yield from (finding for finding in mimic_findings(description) if finding.code != "narrowed")
    if description.place != BUILT_IN:  # their published faults are for `check` to tell, not for every load
        for link in description.links:
            if fault := inertia_fault(link.inertia):
                yield Finding.on(link, "warning", "inertia", f"{fault}. It is used as given.")


def mimic_findings(description: Description) -> list[Finding]:
    if not any(joint.mimic for joint in description.joints):
        return []
    tree = Tree.of(description)
    return bound_limits(tree, Coupling.of(description, tree))[1]


def lock_findings(description: Description) -> Iterator[Finding]:
    """Joints that their limits lock, and joints that the user locked beyond their limits."""
    for joint in description.joints:
        lower, upper = joint.limits.lower, joint.limits.upper
        position = description.locked.get(joint.name)
        if joint.mimic is not None:
            continue
        if position is None and lower == upper:
            message = (
                f"is locked at {lower:g}, since its lower and upper limits are equal. "
                "To free it, give it a range in the file."
            )
            yield Finding.on(joint, "warning", "locked", message)
        elif position is not None and not lower <= position <= upper:
            message = f"is locked at {position:g}, outside its limits [{lower:g}, {upper:g}]."
            yield Finding.on(joint, "warning", "locked", message)
