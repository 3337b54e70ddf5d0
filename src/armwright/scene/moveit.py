"""MoveIt's .scene files, in the old form and the new, whose objects have poses and subframes."""

import numpy as np

from armwright.errors import InputError, unknown_name
from armwright.findings import Finding
from armwright.scene.obstacles import Box, Cylinder, Mesh, Obstacle, Sphere
from armwright.scene.scene import Scene, check_count
from armwright.scene.shapes import PLANE, THINNEST
from armwright.spatial import Transform, rotation_z_to
from armwright.spatial.poses import is_unit_quaternion
from armwright.spatial.rotations import as_direction, rotation_quaternion
from armwright.values import LARGEST, Array

_KINDS = ("box", "sphere", "cylinder", "cone", "plane", "mesh")


class _Words:
    """The lines that hold anything, taken word by word."""

    def __init__(self, lines: list[str], source: str) -> None:
        self._lines = ((i, line) for i, line in enumerate(lines, 1) if line.strip())
        self._source, self._number = source, 1
        self.waiting: list[str] = []  # the rest of the present line, last word first

    def error(self, message: str) -> InputError:
        return InputError(f"{self._source}, line {self._number}: {message}")

    def fill(self) -> None:
        if not self.waiting:
            self._number, line = next(self._lines, (self._number, ""))
            if not line:
                raise self.error("the file ends before its last line, a lone '.'. It is cut off.")
            self.waiting = line.split()[::-1]

    def word(self) -> str:
        self.fill()
        return self.waiting.pop()

    def line(self) -> str:
        self.fill()
        words, self.waiting = self.waiting, []
        return " ".join(reversed(words))

    def number(self) -> float:
        word = self.word()
        try:
            if abs(number := float(word)) < LARGEST:
                return number
        except ValueError:
            pass
        raise self.error(f"expected a finite number, with a decimal point, not {word[:40]!r}.")

    def numbers(self, count: int) -> Array:
        return np.array([self.number() for _ in range(count)])

    def count(self) -> int:
        if (number := self.number()) < 0 or not number.is_integer():
            raise self.error(f"expected a count, not {number:g}.")
        return int(number)

    def length(self) -> float:
        if (number := self.number()) < 0:
            raise self.error(f"a length cannot be {number:g}.")
        return max(number, THINNEST)

    def pose(self) -> Transform:
        position, quaternion = self.numbers(3), self.numbers(4)
        if not is_unit_quaternion(quaternion):
            raise self.error("expected a quaternion x y z w of length 1.")
        return Transform(rotation_quaternion(*np.roll(quaternion, 1)), position)


def read_moveit_scene(text: str, source: str) -> Scene:
    words, obstacles, notes = _Words(text.splitlines(), source), list[Obstacle](), list[Finding]()
    if (line := words.line()) != "." and not line.startswith("*"):  # the scene's name, which may be blank
        line = words.line()
    while line != ".":
        if not line.startswith("*"):
            raise words.error(f"expected '* name' or the closing '.', not {line[:40]!r}.")
        name = line[1:].strip()
        words.fill()
        is_new = len(words.waiting) > 1  # a position, and not the count of shapes
        pose = words.pose() if is_new else Transform()
        for _ in range(words.count()):
            if (kind := words.word().lower()) == "cone":
                message = f"{source}: the cone {name!r} is taken as the cylinder round it."
                notes.append(Finding("note", "shapes", name, message))
            obstacles.append(_shape(kind, words).with_name(name).moved(pose @ words.pose()))
            check_count(source, len(obstacles))
            words.numbers(4)  # its colour
        for _ in range(words.count() if is_new else 0):  # subframes
            words.line()
            words.pose()
        line = words.line()
    return Scene(obstacles, notes=notes)


def _shape(kind: str, words: _Words) -> Obstacle:
    if kind == "box":
        return Box([words.length() for _ in range(3)])
    if kind == "sphere":
        return Sphere(words.length())
    if kind in ("cylinder", "cone"):
        return Cylinder(words.length(), words.length())
    if kind == "plane":  # a x + b y + c z + d = 0, with no solid side
        normal, d = words.numbers(3), words.number()
        axis = as_direction(str(words.error("the plane's normal")), normal)
        return Box([PLANE, PLANE, THINNEST], Transform(rotation_z_to(axis), -d * normal / (normal @ normal)))
    if kind != "mesh":
        raise words.error(str(unknown_name("shape", kind[:40], _KINDS)))
    vertices, faces = (words.numbers(3 * count).reshape(-1, 3) for count in [words.count(), words.count()])
    try:
        return Mesh((vertices, faces))
    except InputError as error:
        raise words.error(str(error)) from None
