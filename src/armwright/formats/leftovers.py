"""Xacro tags in a file that is not run as xacro. Makers leave them behind, and ROS passes over them."""

import re
from collections.abc import Iterator

from armwright.findings import Finding
from armwright.formats.xml import Node

_DEFINITIONS = ("xacro:property", "xacro:arg", "xacro:macro")  # which add nothing until they are used
_CONDITIONS = ("xacro:if", "xacro:unless")
_INERT = ("visual", "material", "gazebo", "sensor", "plugin", "ros2_control")  # no mass, joint or solid
# In the name of a macro or an included file, whose text cannot be seen.
_COSMETIC = re.compile("material|colou?r|paint|visual")
_SIMULATOR = re.compile(r"gazebo|plugin|ros2?_?control|sensors|transmission|\.trans\b")


def leftover_xacro(root: Node) -> Iterator[Finding]:
    """A finding for each tag that is passed over. One that may stand for a part of the robot is refused."""
    if not any(str(tag).startswith("xacro:") for tag in {node.tag for node in root.iter()}):
        return
    waiting = [(node, False) for node in reversed(root.elements())]
    while waiting:
        node, inert = waiting.pop()
        if not node.tag.startswith("xacro:"):
            waiting += [(child, inert or node.tag in _INERT) for child in reversed(node.elements())]
        elif inert or _is_inert(node):
            yield node.note(f"<{node.tag}> is left over from xacro, and is ignored.", warn=False)
        elif _is_named(node, _SIMULATOR):
            yield node.note(f"<{node.tag}> is xacro, and is not run. By its name it adds no link or joint.")
        else:
            raise node.error(
                f"<{node.tag}> is xacro, which is code, and may stand for a part of the robot. Name the file "
                "*.xacro to have it run, or remove the tag."
            )


def _is_inert(node: Node) -> bool:
    if node.tag in _CONDITIONS:
        return all(map(_is_inert, node.elements()))
    return node.tag in _DEFINITIONS or node.tag in _INERT or _is_named(node, _COSMETIC)


def _is_named(node: Node, words: re.Pattern[str]) -> bool:
    """A macro that is given a parent, a mass or a block builds something, whatever its name."""
    name = node.get("filename", "").rpartition("/")[2] if node.tag == "xacro:include" else node.tag
    if node.tag == "xacro:insert_block":
        name = node.get("name", "")
    builds = node.elements() or re.search("parent|mass|inerti|collision|xyz", " ".join([name, *node.attrib]))
    return node.tag.startswith("xacro:") and not builds and bool(words.search(name.lower()))
