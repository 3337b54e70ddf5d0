"""Reading Denavit-Hartenberg tables from TOML."""

from dataclasses import fields
from typing import Any

import numpy as np

from armwright.formats.common import TENSOR_ENTRIES, connect, describe, mount
from armwright.formats.sections import POSE_KEYS, SHAPE_KEYS, Section
from armwright.model.description import (
    POSITION_LIMITS,
    STANDARD_GRAVITY,
    Description,
    Drive,
    Driver,
    Joint,
    JointLimits,
    Link,
    describing,
)
from armwright.model.drive import TERMS
from armwright.model.tree import check_size
from armwright.spatial import Inertia, Transform, rotation_rpy, rotation_z
from armwright.spatial.inertia import as_body
from armwright.tables.toml import parse_toml
from armwright.units import JOINT_UNITS
from armwright.values import as_array

VERSION = 1
_LIMITS = [field.name for field in fields(JointLimits)]
_FILE_KEYS = ("version", "name", "convention", "gravity", "base", "joint", "tool", "driver")
_FRAME_KEYS = ("name", *POSE_KEYS, "shape")
_MOTION_KEYS = (*_LIMITS, *TERMS, "coupling")
_LINK_KEYS = ("link", "mass", "com", "inertia", "shape")
_JOINT_KEYS = ("name", "type", "a", "alpha", "d", "theta", *_LINK_KEYS, *_MOTION_KEYS)


@describing
def read_dh(data: bytes, source: str, folder: str = "") -> Description:
    file = Section(parse_toml(data, source, "a Denavit-Hartenberg file", VERSION), source, _FILE_KEYS)
    standard = file.text("convention", "", ("standard", "modified")) == "standard"
    rows = file.values.get("joint")
    if not isinstance(rows, list) or not rows:
        raise file.error("the file needs a [[joint]] table for each joint.")
    check_size(source, len(rows), len(rows))
    tables = [Section(row, f"{source}, joint {i}", _JOINT_KEYS) for i, row in enumerate(rows, 1)]

    def link_of(table: Section, name: str) -> Link:
        shapes = [row.shape(kind) for kind, row in table.typed("shape", SHAPE_KEYS)]
        return Link(name, _inertia(table), shapes, folder, place=table.place)

    links = [link_of(table, table.text("link", f"link{i}")) for i, table in enumerate(tables, 1)]
    names = [table.text("name", f"joint{i}") for i, table in enumerate(tables, 1)]
    base, tool = file.table("base", _FRAME_KEYS), file.table("tool", _FRAME_KEYS)
    root, tip = base.text("name", "base"), tool.text("name", "tool")

    parts: list[Link | Joint] = [link_of(base, root), *links]
    taken, parent = {root, tip, *names, *(link.name for link in links)}, root
    for row, name, link in zip(tables, names, links, strict=True):
        theta, alpha = (row.angle(key, row.values.get(key, 0.0)) for key in ("theta", "alpha"))
        along_z = Transform(rotation_z(theta), np.array([0.0, 0.0, row.number("d", "m")]))
        along_x = Transform(rotation_rpy(alpha, 0.0, 0.0), np.array([row.number("a", "m"), 0.0, 0.0]))
        # Standard: T = Z(theta, d) X(alpha, a). Modified: T = X(alpha, a) Z(theta, d). The joint adds to Z.
        before, after = (along_z, along_x) if standard else (along_x @ along_z, Transform())
        parts += connect(_joint(row, name, parent, link.name, before), after, f"{name}_axis", taken)
        parent = link.name
    if "tool" in file.values:
        parts += [link_of(tool, tip), mount(parent, tip, tool.pose(), taken)]
    return describe(
        file.text("name", "robot"),
        parts,
        tip=tip if "tool" in file.values else parent,
        gravity=as_array(f"{source}: gravity", file.si("gravity", "m/s2", STANDARD_GRAVITY), (3,)),
        base=base.pose(),
        driver=_driver(file.table("driver", vars(Driver()))),
        place=source,
    )


def _driver(table: Section) -> Driver:
    period, rate = table.si("period", "s", None), table.si("effort_rate", default=None)
    return Driver(period, table.values.get("holds_gravity"), rate)


def _joint(row: Section, name: str, parent: str, child: str, origin: Transform) -> Joint:
    kind: Any = row.text("type", "revolute", ("revolute", "prismatic"))
    side = -1 if kind == "prismatic" else 0
    units = {key: JOINT_UNITS.get(key, "").split(" or ")[side] for key in _MOTION_KEYS if key in row.values}
    given = {key: row.si(key, unit) for key, unit in units.items()}
    limits = {key: given.pop(key) for key in _LIMITS if key in given}
    if kind == "revolute" and not limits.keys() & POSITION_LIMITS:
        kind = "continuous"
    return Joint(
        name, kind, parent, child, origin, limits=JointLimits(**limits), drive=Drive(**given), place=row.place
    )


def _inertia(row: Section) -> Inertia:
    if "mass" not in row.values and row.values.keys() & {"com", "inertia"}:
        raise row.error("com and inertia need a mass.")
    tensor = row.values.get("inertia")
    if isinstance(tensor, dict):
        entries = map(row.table("inertia", TENSOR_ENTRIES).number, TENSOR_ENTRIES)
        tensor = Inertia.from_parameters(np.array([0.0, 0.0, 0.0, 0.0, *entries])).tensor
    elif tensor is not None:
        tensor = row.si("inertia")
    return as_body(row.place, row.number("mass", "kg"), row.si("com", "m", [0, 0, 0]), tensor)
