"""Pick 20 steel blocks of 4 kg from a bin, and carry each upright, round a post, to a conveyor."""

import numpy as np
from scipy.spatial.transform import Rotation

import armwright as aw

HOME = np.radians([0, -110, 90, -70, -90, 0])
SIDE, TILT = 0.08, np.radians(5)
BLOCK = aw.Box([SIDE] * 3, [0, 0, SIDE / 2])  # in the tool's frame
LIMITS = {"max_velocity": np.pi, "max_acceleration": 15.0, "margin": 0.1}


def down(x, y, z, yaw=0.0):
    """A pose of the tool, which points at the floor."""
    return aw.Transform(Rotation.from_euler("xz", [np.pi, yaw]).as_matrix(), np.array([x, y, z])).matrix()


def above(pose):
    return aw.Transform(translation=np.array([0, 0, 0.2])).matrix() @ pose


rng = np.random.default_rng(0)
GRID = [(x, y) for x in np.linspace(0.34, 0.67, 4) for y in np.linspace(-0.22, 0.22, 5)]
PICKS = [down(x, y, 0.02 + SIDE, rng.uniform(-0.25, 0.25)) for x, y in GRID]
PLACE = down(-0.1, 0.55, 0.1 + SIDE, np.pi / 2)
CELL = aw.Scene(
    [aw.Box([0.54, 0.68, 0.02], [0.505, 0, 0.01], name="bin")]
    + [aw.Box([0.01, 0.68, 0.15], [x, 0, 0.075], name="wall") for x in (0.235, 0.775)]
    + [aw.Box([0.54, 0.01, 0.15], [0.505, y, 0.075], name="wall") for y in (-0.34, 0.34)]
    + [aw.Box([0.8, 0.3, 0.1], [-0.3, 0.55, 0.05], name="conveyor")]
    + [aw.Cylinder(0.03, 0.32, [0.33, 0.45, 0.16], name="post")]
    + [BLOCK.moved(pose).with_name(f"block {i}") for i, pose in enumerate(PICKS, 1)]
)


def program(start, number, blend=0.1):
    pick, part = PICKS[number - 1], {"shape": BLOCK, "obstacle": f"block {number}", "on": "bin"}
    steps = aw.Program(start).move(above(pick), blend=blend, name="to the bin")
    steps.line(pick, speed=1.0).grasp(4.0, [0, 0, SIDE / 2], [0.0043] * 3, **part)
    steps.line(above(pick), speed=1.0, blend=blend)
    steps.move(above(PLACE), tilt=TILT, blend=blend, name="to the conveyor")
    steps.line(PLACE, speed=1.0).release(on="conveyor", stays=False)
    return steps.line(above(PLACE), speed=1.0, blend=blend).move(HOME)


def cycles(robot):
    clearance = aw.Clearance(robot, scene=CELL, margin=0.005)
    for number in range(1, len(PICKS) + 1):
        yield (cycle := program(HOME, number).plan(robot, clearance=clearance, **LIMITS))
        clearance = clearance.with_scene(cycle.scene)


if __name__ == "__main__":
    arm = aw.load("ur5e").with_tool([0, 0, 0.2], shape=aw.Cylinder(0.03, 0.2, [0, 0, 0.1]))
    for cycle in cycles(arm):
        print(cycle.report().verdict())
    cycle.to_html("bin_picking.html")
