"""A set of named obstacles."""

from __future__ import annotations

import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from armwright.errors import InputError, unknown_name
from armwright.findings import Finding
from armwright.scene.obstacles import Obstacle, Placement
from armwright.values import set_fields

MOST_OBSTACLES = 100_000


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Scene:
    """Obstacles that stand still, in world axes. `a + b` joins two scenes.

    An obstacle with no name is called, say, "box 3", by its place in the list. A repeated name is numbered.
    """

    obstacles: tuple[Obstacle, ...]
    sources: tuple[str, ...]  # the files that it was read from, none of which an output may overwrite
    notes: tuple[Finding, ...]  # what reading them had to assume

    def __init__(
        self,
        obstacles: Iterable[Obstacle] = (),
        *,
        sources: Iterable[str] = (),
        notes: Iterable[Finding] = (),
    ) -> None:
        if isinstance(obstacles, str | bytes) or not isinstance(obstacles, Iterable):
            raise InputError(
                f"A Scene takes a list of obstacles, not {reprlib.repr(obstacles)}. read_scene reads a file."
            )
        given = tuple(obstacles)
        check_count("The scene", len(given))
        for obstacle in given:
            if not isinstance(obstacle, Obstacle):
                raise InputError(
                    "An obstacle is a Box, Cylinder, Capsule, Sphere, Mesh or Points, "
                    f"not {reprlib.repr(obstacle)}."
                )
        files = [*sources, *(x.path for x in given if x.kind == "mesh" and x.path)]
        fields = {"obstacles": tuple(_named(given)), "sources": tuple(dict.fromkeys(files))}
        set_fields(self, {**fields, "notes": tuple(notes)})

    def __len__(self) -> int:
        return len(self.obstacles)

    def __iter__(self) -> Iterator[Obstacle]:
        return iter(self.obstacles)

    def __getitem__(self, name: str) -> Obstacle:
        for obstacle in self.obstacles:
            if obstacle.name == name:
                return obstacle
        raise unknown_name("obstacle", name, (x.name for x in self.obstacles))

    def __add__(self, other: Iterable[Obstacle]) -> Scene:
        added = other if isinstance(other, Scene) else Scene(other)
        sources, notes = self.sources + added.sources, self.notes + added.notes
        return Scene(self.obstacles + added.obstacles, sources=sources, notes=notes)

    def __repr__(self) -> str:
        counts = Counter(obstacle.kind for obstacle in self.obstacles)
        return f"<Scene: {', '.join(f'{kind} × {count}' for kind, count in counts.items()) or 'empty'}>"

    def without(self, *names: str) -> Scene:
        """Less these obstacles, such as a part that has been picked up."""
        gone = {self[name] for name in names}
        return Scene([x for x in self.obstacles if x not in gone], sources=self.sources, notes=self.notes)

    def moved(self, pose: Placement) -> Scene:
        """With its own origin at `pose` in the world."""
        return Scene([x.moved(pose) for x in self.obstacles], sources=self.sources, notes=self.notes)


def check_count(source: str, count: int) -> None:
    if count > MOST_OBSTACLES:
        raise InputError(f"{source} has more than the limit of {MOST_OBSTACLES:,} obstacles.")


def _named(obstacles: tuple[Obstacle, ...]) -> Iterator[Obstacle]:
    """The first to have a name keeps it."""
    taken = {obstacle.name for obstacle in obstacles}
    numbers: dict[str, int] = {}
    for place, obstacle in enumerate(obstacles, start=1):
        name = obstacle.name
        if name and name not in numbers:
            numbers[name] = 1
            yield obstacle
            continue
        stem, number = (name, numbers[name] + 1) if name else (obstacle.kind, place)
        while f"{stem} {number}" in taken:
            number += 1
        numbers[name] = number
        taken.add(f"{stem} {number}")
        yield obstacle.with_name(f"{stem} {number}")
