"""Which frame is the tool's: the one that is evident, or else the candidates for the user to choose from.

Files do not say, so this goes by names, the shape of the tree and how joints move. Where it is in doubt
whether a joint works a jaw, the tip is found both ways, and is evident only if the two agree.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from armwright.model.description import Joint
from armwright.model.tree import Tree
from armwright.spatial import Transform

# How a tool frame's name ends, the most telling first.
_TOOL_NAMES = (
    "tcp|tool cent(er|re) point|grasp(ing)?|pinch|grip",
    "tool ?0",
    "tool|ee|eef|end ?effector|attachment|(tool ?)?tip",
    "flange",
    "hand|palm",
    "gripper",
)
_SUFFIXES = "link|frame|site|point|target|cent(er|re)"
_TOOL_ENDINGS = [re.compile(f"(?:^| )(?:{names})(?: ?(?:{_SUFFIXES}))*$") for names in _TOOL_NAMES]
_FINGER = re.compile(r"finger|jaw|knuckle|thumb|pinky|\bpad\b")
_GRIPPER = re.compile("grip|claw|clamp|pincer|tong")
_WRIST = re.compile(r"wrist|roll|twist|\brot|spin|yaw|pitch")
_STATOR = re.compile("fixed|static|stator|stationary")
_MOVER = re.compile("mov(ing|er|able)")
_ACCESSORY = re.compile(r"camera|\bcam\b|optical|realsense|\bimu|sensor|force|\bfts?\b|laser|lidar|closure$")
_LIMB_JOINTS = 3  # a shorter branch is a head, a wheel or a finger
_FINGER_JOINTS = 5  # the most that a finger has
_FINGER_LENGTH = 0.15  # m; a longer branch that a mimic joint follows is an arm with a linkage
_FARTHER = 0.005  # m
_JAW_STROKE, _JAW_SWING = 0.1, 2.6  # m and rad: the most that a jaw travels
_PALM_LENGTH = 0.08  # m, from a wrist roll to the pivot of a jaw


def find_tips(tree: Tree) -> tuple[str, ...]:
    """One name where the tool frame is evident; else the candidates."""
    bodies = _Bodies(tree)
    jaws, doubtful = bodies.jaws()
    tips = dict.fromkeys(bodies.tips(jaws | doubtful))
    if doubtful:
        tips.update(dict.fromkeys(bodies.tips(jaws)))
    return tuple(tips)


@functools.lru_cache(1024)
def tool_rank(link: str) -> int | None:
    """How telling its name is of a tool frame: 0 is the most. None if it is no tool's name."""
    words = _words(link)
    if _FINGER.search(words):
        return None
    return next((rank for rank, ending in enumerate(_TOOL_ENDINGS) if ending.search(words)), None)


def is_finger(name: str) -> bool:
    return bool(_FINGER.search(_words(name)))


def is_gripper(name: str) -> bool:
    return bool(_GRIPPER.search(_words(name)))


@functools.lru_cache(1024)
def _words(name: str) -> str:
    """'arm/EndEffector_link' as 'arm end effector link'."""
    return " ".join(re.findall("[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+", name)).lower()


def _names(joint: Joint) -> str:
    return f"{_words(joint.name)} {_words(joint.child)}"


class _Bodies:
    """The tree as rigid bodies, each named by its first link."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self.body = tree, {tree.root: tree.root}
        self.links: dict[str, list[str]] = defaultdict(list, {tree.root: [tree.root]})
        self.joints_on: dict[str, list[Joint]] = defaultdict(list)  # the moving ones
        self.poses: dict[str, Transform] = {}
        for joint in tree.joints:
            self.body[joint.child] = joint.child if joint.moves else self.body[joint.parent]
            self.links[self.body[joint.child]].append(joint.child)
            if joint.moves:
                self.joints_on[self.body[joint.parent]].append(joint)

    def jaws(self) -> tuple[set[str], set[str]]:
        """The bodies that are jaws or the like, and those that may be. A verdict of None is doubt."""
        height, verdicts = self._heights(()), dict[str, bool | None]()
        for palm, joints in self.joints_on.items():
            if palm != self.tree.root and len(joints) > 1:
                verdicts |= self._branches_are_jaws(palm, joints, height)
            elif palm != self.tree.root and joints:
                verdicts[joints[0].child] = self._is_lone_jaw(palm, joints[0], height[joints[0].child])
        return {x for x in verdicts if verdicts[x]}, {x for x in verdicts if verdicts[x] is None}

    def _branches_are_jaws(
        self, palm: str, joints: list[Joint], height: dict[str, int]
    ) -> dict[str, bool | None]:
        """For several joints on one body."""
        fingers = any(_FINGER.search(_names(joint)) for joint in joints)
        on_tool = bool(self._named(self.links[palm]))
        opposed = {name for joint in joints if joint.mimic for name in (joint.name, joint.mimic.leader)}
        sliding = all(joint.kind == "prismatic" for joint in joints)

        def verdict(joint: Joint) -> bool | None:
            if _FINGER.search(_names(joint)):
                return True
            if height[joint.child] >= (_FINGER_JOINTS if fingers else _LIMB_JOINTS - 1):
                return False
            beyond = self.tree.below(joint.child)
            short = sum(np.linalg.norm(x.origin.translation) for x in beyond) < _FINGER_LENGTH
            paired = sliding or (joint.name in opposed and short)
            if fingers or on_tool or paired or _GRIPPER.search(_names(joint)):
                return (
                    None if self._named([joint.child, *(x.child for x in beyond)]) and not on_tool else True
                )
            return False

        return {joint.child: verdict(joint) for joint in joints}

    def _is_lone_jaw(self, palm: str, joint: Joint, height: int) -> bool | None:
        """For the only joint on a body, which may as well be the wrist's last."""
        own, names = _words(joint.name), _names(joint)
        if _STATOR.search(_words(joint.child)) or (_WRIST.search(own) and not _FINGER.search(own)):
            return False
        if _MOVER.search(names) and not height and (_FINGER.search(names) or _GRIPPER.search(names)):
            return True
        if _FINGER.search(names):
            return None if not joint.mimic and (height or self._rolls(joint)) else True
        if height >= _LIMB_JOINTS - 1:
            return False
        if _ACCESSORY.search(names):
            return bool(self._named(self.links[palm]))
        if not _GRIPPER.search(names):
            last = not self.joints_on.get(joint.child) and not self._named(self.links[joint.child])
            return None if last and self._moves_as_a_jaw(joint) else False
        if self.joints_on.get(joint.child):  # a slide may work the fingers that it carries
            return None if joint.kind == "prismatic" else False
        # Each of these speaks for a wrist. The joint's own name speaks for a jaw.
        rolls, carries_tool = self._rolls(joint), bool(self._named(self.links[joint.child][1:]))
        if _GRIPPER.search(own):
            return False if rolls and carries_tool else None if rolls or carries_tool else True
        return False if rolls or carries_tool else None

    def _moves_as_a_jaw(self, joint: Joint) -> bool:
        """For a last joint whose name tells nothing."""
        arm = [x for x in self.tree.above(joint.parent) if _is_driven(x)]
        pivot = np.linalg.norm((self._pose(joint.parent) @ joint.origin).translation)
        if len(arm) < _LIMB_JOINTS or pivot > _FINGER_LENGTH or self._rolls(joint):
            return False
        lower, upper = joint.limits.lower, joint.limits.upper
        if joint.kind == "prismatic":
            return upper - lower <= _JAW_STROKE
        if upper - lower <= _JAW_SWING and abs(upper + lower) > 0.5 * (upper - lower):  # it opens one way
            return True
        # Whatever its range: it swings its mass just beyond what could be a whole arm's last joint.
        moment = self.tree.links[joint.child].inertia.moment
        swings = abs(moment @ joint.axis) < 0.7 * np.linalg.norm(moment)
        return bool(swings and len(arm) >= 5 and pivot <= _PALM_LENGTH)

    def _rolls(self, joint: Joint) -> bool:
        """Whether it turns about the line from the joint before it, as a wrist's last joint does."""
        pose = self._pose(joint.parent) @ joint.origin
        along = abs(pose.translation @ pose.rotation @ joint.axis)
        return joint.kind != "prismatic" and bool(along >= 0.99 * np.linalg.norm(pose.translation))

    def tips(self, jaws: set[str]) -> list[str]:
        skipped = set(jaws)
        for joint in self.tree.joints:
            if joint.parent in skipped:
                skipped.add(joint.child)
        height, tips = self._heights(skipped), []
        on_limbs = [j.child for j in self.tree.joints if height[j.child] + _is_driven(j) >= _LIMB_JOINTS]
        for wrist in (self.tree.root, *on_limbs):
            if height[wrist] < _LIMB_JOINTS and wrist not in skipped:
                links = [wrist, *(j.child for j in self.tree.below(wrist) if j.child not in skipped)]
                tips += self._tips_among([x for x in links if self.body[x] != self.tree.root] or links)
        return tips

    def _heights(self, skipped: Collection[str]) -> dict[str, int]:
        """By link, the most driven joints on a path out from it."""
        height = dict.fromkeys(self.tree.links, 0)
        for joint in reversed(self.tree.joints):
            if joint.child not in skipped:
                height[joint.parent] = max(height[joint.parent], height[joint.child] + _is_driven(joint))
        return height

    def _tips_among(self, links: list[str]) -> list[str]:
        """`links` are the end of one limb, without its jaws."""
        bodies = dict.fromkeys(self.body[link] for link in links)
        hands = {body for body in bodies if not any(joint.child in bodies for joint in self.joints_on[body])}
        on_hands = [link for link in links if self.body[link] in hands]
        if named := self._named(on_hands):
            return [tip for link in named for tip in self._at_or_beyond(link)]
        # A tool's name that a further joint leaves behind may be the link before the wrist roll.
        plain = [x for x in on_hands if x in bodies or not is_finger(x)]
        ends = self._outermost(plain)
        if all(_ACCESSORY.search(_words(x)) for x in ends):
            ends = (
                self._outermost([x for x in plain if x in bodies or not _ACCESSORY.search(_words(x))]) + ends
            )
        return list(dict.fromkeys([*self._named(links), *ends]))

    def _named(self, links: Iterable[str]) -> list[str]:
        """The outermost of those with the most telling names."""
        ranks = {link: rank for link in links if (rank := tool_rank(link)) is not None}
        best = min(ranks.values(), default=0)
        return self._outermost([link for link in ranks if ranks[link] == best])

    def _at_or_beyond(self, link: str) -> list[str]:
        """A bare frame that lies farther out on the same body marks where the tool works, or may do so."""
        if tool_rank(link) in (0, 1) or len(self.links[self.body[link]]) == 1:
            return [link]
        reach = self._distance(link) + _FARTHER
        beyond = [
            x
            for x in self.links[self.body[link]]
            if self._is_bare(x)
            and not is_finger(x)
            and not _ACCESSORY.search(_words(x))
            and self._distance(x) > reach
        ]
        if named := self._named(beyond):
            return [tip for x in named for tip in self._at_or_beyond(x)]
        return [link, *(x for x in beyond if not self._is_bare(link) and not self.tree.joints_from[x])]

    def _is_bare(self, link: str) -> bool:
        return self.tree.links[link].inertia.mass < 1e-3 and not self.tree.links[link].shapes

    def _pose(self, link: str) -> Transform:
        """T_body_link."""
        path = []
        while link != self.body[link] and link not in self.poses:
            path.append(self.tree.joint_to[link])
            link = path[-1].parent
        pose = self.poses.get(link) or Transform()
        for joint in reversed(path):
            pose = self.poses[joint.child] = pose @ joint.origin
        return pose

    def _distance(self, link: str) -> float:
        return float(np.linalg.norm(self._pose(link).translation))

    def _outermost(self, links: list[str]) -> list[str]:
        """Those of `links` that have none of the others beyond them."""
        if len(links) < 2:
            return links
        inner: set[str] = set()
        for link in links:
            while link in self.tree.joint_to and (link := self.tree.joint_to[link].parent) not in inner:
                inner.add(link)
        return [link for link in links if link not in inner]


def _is_driven(joint: Joint) -> bool:
    return joint.moves and joint.mimic is None
