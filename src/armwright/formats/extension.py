"""The element that holds what URDF or MJCF cannot say. Other readers pass over it."""

from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from armwright.errors import unknown_name
from armwright.formats.xml import Node, add
from armwright.model.carried import assumed_sphere
from armwright.model.description import Description, Driver, Joint, JointLimits
from armwright.model.drive import TERMS
from armwright.model.tree import LinkOrJoint

NAMESPACE = "urn:armwright:description"
VERSION = 1
_ENTRIES = (
    "tip",
    "driver",
    "gravity",
    "order",
    "joint",
    "coupling",
    "exclude",
    "assumed",
    "weld",
    "between",
    "mesh",
)
_LIMITS = [field.name for field in fields(JointLimits)]
_JOINT_KEYS = ["name", *_LIMITS, *TERMS]  # a coupling has elements of its own


def is_extension(node: Element, root: Element) -> bool:
    """XML tools may rename the prefix, or move its declaration to the root."""
    prefix, _, name = str(node.tag).rpartition(":")
    declaration = f"xmlns:{prefix}" if prefix else "xmlns"
    return name == "extension" and node.get(declaration, root.get(declaration)) == NAMESPACE


def local_name(node: Node) -> str:
    return node.tag.rpartition(":")[2]


def new_extension(wanted: Description, plain: Description) -> Node:
    """Whatever `wanted` has that the plain file, which reads as `plain`, does not."""
    extension = Node("armwright:extension", {"xmlns:armwright": NAMESPACE, "version": str(VERSION)})
    if wanted.tip != plain.tip:
        add(extension, "armwright:tip", frame=wanted.tip)
    if not np.array_equal(wanted.gravity, plain.gravity):
        add(extension, "armwright:gravity", xyz=wanted.gravity)
    if stated := {key: float(x) for key, x in vars(wanted.driver).items() if x is not None}:
        add(extension, "armwright:driver", **stated)
    for name in wanted.order or ():
        add(extension, "armwright:order", joint=name)
    plain_joints = {joint.name: joint for joint in plain.joints}
    for joint in wanted.joints:
        values, shares = _values(plain_joints[joint.name]), plain_joints[joint.name].drive.shares
        if missing := {key: value for key, value in _values(joint).items() if value != values[key]}:
            add(extension, "armwright:joint", name=joint.name, **missing)
        for other, share in {**dict.fromkeys(shares, 0.0), **joint.drive.shares}.items():
            if share != shares.get(other):  # a share of 0 undoes the file's own
                add(extension, "armwright:coupling", drive=joint.name, joint=other, share=share)
    known = set(plain.excluded_pairs)
    for a, b in (pair for pair in wanted.excluded_pairs if pair not in known):
        add(extension, "armwright:exclude", link1=a, link2=b)
    for link in wanted.links:  # to a simulator, an assumed sphere would be a real one
        for shape in (shape for shape in link.shapes if shape.assumed):
            sphere = {"xyz": shape.origin.translation, "radius": shape.size[0] / 2}
            add(extension, "armwright:assumed", link=link.name, **sphere)
    return extension


def apply_extension(description: Description, root: Node) -> Description:
    for extension in root.elements():
        if is_extension(extension, root):
            if extension.attribute("version") != str(VERSION):
                raise extension.error(
                    f"this Armwright extension has version {extension.get('version')}, and only {VERSION} "
                    "is known. Upgrade Armwright."
                )
            description = _applied(description, extension.elements())
    return description


def _applied(description: Description, entries: Iterable[Node]) -> Description:
    joints, order = {joint.name: joint for joint in description.joints}, []
    links, pairs = {link.name: link for link in description.links}, list(description.excluded_pairs)
    for node in entries:
        match local_name(node):
            case "tip":
                description = replace(description, tip=node.attribute("frame"))
            case "gravity":
                description = replace(description, gravity=np.array(node.numbers("xyz", 3)))
            case "driver":
                description = replace(description, driver=_driver(node))
            case "order":
                order.append(node.attribute("joint"))
            case "joint":
                joint = _named(node, "name", "joint", joints)
                joints[joint.name] = _with_values(joint, node)
            case "coupling":
                joint = _named(node, "drive", "joint", joints)
                shares = {**joint.drive.shares, node.attribute("joint"): node.number("share")}
                joints[joint.name] = joint.with_drive(replace(joint.drive, coupling=shares))
            case "exclude":
                a, b = (_named(node, key, "link", links).name for key in ("link1", "link2"))
                pairs.append((a, b))
            case "assumed":
                link = _named(node, "link", "link", links)
                sphere = assumed_sphere(np.array(node.numbers("xyz", 3)), node.number("radius"))
                links[link.name] = replace(link, shapes=(*link.shapes, *sphere))
            case name if name not in _ENTRIES:
                raise node.error(str(unknown_name("element", name, _ENTRIES)))
    updated = tuple(joints[joint.name] for joint in description.joints)
    shaped = tuple(links[link.name] for link in description.links)
    return replace(
        description, links=shaped, joints=updated, order=tuple(order) or None, excluded_pairs=pairs
    )


def _named(node: Node, key: str, kind: str, parts: dict[str, LinkOrJoint]) -> LinkOrJoint:
    if (name := node.attribute(key)) not in parts:
        raise node.error(str(unknown_name(kind, name, parts)))
    return parts[name]


def _values(joint: Joint) -> dict[str, float]:
    return vars(joint.limits) | {term: getattr(joint.drive, term) for term in TERMS}


def _with_values(joint: Joint, node: Node) -> Joint:
    if unknown := [key for key in node.attrib if key not in _JOINT_KEYS]:
        raise node.error(str(unknown_name("attribute", unknown[0], _JOINT_KEYS)))
    limits = {key: node.number(key) for key in node.attrib if key in _LIMITS}
    terms: dict[str, Any] = {key: node.number(key) for key in node.attrib if key in TERMS}
    return joint.with_limits(**limits).with_drive(replace(joint.drive, **terms))


def _driver(node: Node) -> Driver:
    if unknown := node.attrib.keys() - vars(Driver()).keys():
        raise node.error(str(unknown_name("attribute", min(unknown), vars(Driver()))))
    given = {key: node.number(key) for key in node.attrib}
    holds = given.get("holds_gravity")
    return Driver(given.get("period"), None if holds is None else bool(holds), given.get("effort_rate"))
