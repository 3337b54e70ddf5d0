"""Finding the evident tool frame."""

import re

from armwright.model.description import Joint
from armwright.model.tree import Tree

# How a tool frame's name ends, the most telling first.
_TOOL_NAMES = (
    "tcp|tool cent(er|re) point|grasp( cent(er|re))?|pinch",
    "tool ?0",
    "tool|ee|eef|end ?effector|attachment|(tool ?)?tip",
    "flange",
    "hand|palm",
    "gripper",
)
_TOOL_ENDINGS = [re.compile(f"(?:^| )(?:{names})(?: link| frame| site)*$") for names in _TOOL_NAMES]
_FINGER = re.compile("finger|jaw|knuckle", re.IGNORECASE)
_LIMB_JOINTS = 3  # a shorter branch is a head, a wheel or a finger


def find_tips(tree: Tree) -> tuple[str, ...]:
    """One name where the tool frame is evident; else the candidates."""
    still, fingers = tree.welded_to_root(), _fingers(tree)
    tips: list[str] = []
    for wrist in _wrists(tree):
        links = [wrist, *(joint.child for joint in tree.below(wrist))]
        links = [link for link in links if link not in still] or links
        tips += _outermost(tree, _named_as_tools(links) or [x for x in links if x not in fingers] or links)
    return tuple(tips)


def _wrists(tree: Tree) -> list[str]:
    """For each limb, the link beyond which only short branches remain."""
    height = dict.fromkeys(tree.links, 0)  # the most driven joints on a path out from the link

    def reach(joint: Joint) -> int:
        return height[joint.child] + (joint.moves and joint.mimic is None)

    for joint in reversed(tree.joints):
        height[joint.parent] = max(height[joint.parent], reach(joint))
    on_limbs = [joint.child for joint in tree.joints if reach(joint) >= _LIMB_JOINTS]
    return [link for link in (tree.root, *on_limbs) if height[link] < _LIMB_JOINTS]


def _named_as_tools(links: list[str]) -> list[str]:
    words = {link: _words(link) for link in links if not _FINGER.search(link)}
    matches = ([link for link in words if ending.search(words[link])] for ending in _TOOL_ENDINGS)
    return next(filter(None, matches), [])


def _words(name: str) -> str:
    """'arm/EndEffector_link' as 'arm end effector link'."""
    return " ".join(re.findall("[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+", name)).lower()


def _fingers(tree: Tree) -> set[str]:
    fingers: set[str] = set()
    for joint in tree.joints:
        if joint.parent in fingers or (joint.moves and _FINGER.search(f"{joint.name} {joint.child}")):
            fingers.add(joint.child)
    return fingers


def _outermost(tree: Tree, links: list[str]) -> list[str]:
    """Those of `links` that have none of the others beyond them."""
    inner: set[str] = set()
    for link in links:
        while link in tree.joint_to and (link := tree.joint_to[link].parent) not in inner:
            inner.add(link)
    return [link for link in links if link not in inner]
