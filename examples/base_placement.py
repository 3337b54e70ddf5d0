"""Where should the arm stand? Plan one cycle from each place on a grid, and keep the quickest.

The cell moves, and not the robot, so nothing is compiled for each place.
"""

import itertools

import numpy as np

import armwright as aw

HOME = np.radians([0, -90, 0, -90, -90, 0])  # upright, so that it is free wherever the base is
PICK, PLACE = np.array([0.6, -0.3, 0.1]), np.array([0.1, 0.6, 0.2])
CELL = aw.Scene(
    [
        aw.Box([0.3, 0.3, 0.04], [0.6, -0.3, 0.02], name="tray"),
        aw.Box([0.4, 0.3, 0.14], [0.1, 0.6, 0.07], name="machine"),
        aw.Cylinder(0.05, 0.5, [0.55, 0.3, 0.25], name="post"),
    ]
)
PART = aw.Box([0.06] * 3, [0, 0, 0.03])
STEPS = np.linspace(-0.3, 0.3, 7)  # m


def cycle_time(arm, clearance, base):
    """From above the tray and back there. It is infinite where the cycle cannot be done."""
    pick, place, up = PICK - base, PLACE - base, np.array([0, 0, 0.15])
    over = np.diag([1.0, -1.0, -1.0, 1.0])
    over[:3, 3] = pick + up
    program = aw.Program(HOME).move(over, name="to the start").line(pick).grasp(2.0, shape=PART, on="tray")
    program.line(pick + up, blend=0.07).move(place + up, blend=0.07).line(place).release(on="machine")
    program.line(place + up, blend=0.07).move(pick + up)
    try:
        cycle = program.plan(arm, clearance=clearance.with_scene(CELL.moved(-base)), time_limit=0.1)
    except aw.InfeasibleError:
        return np.inf
    return cycle.move.duration - cycle.events[0].end


def main(steps=STEPS):
    arm = aw.load("ur5e").with_tool([0, 0, 0.15], shape=aw.Cylinder(0.025, 0.15, [0, 0, 0.075]))
    arm = arm.with_limits(acceleration=15.0)
    clearance = aw.Clearance(arm, margin=0.01)
    times = {
        (x, y): cycle_time(arm, clearance, np.array([x, y, 0])) for x, y in itertools.product(steps, steps)
    }
    print("x \\ y", *(f"{y:6.1f}" for y in steps))
    for x in steps:
        print(f"{x:5.1f}", *(f"{times[x, y]:6.2f}" for y in steps))
    x, y = min(times, key=times.get)
    print(f"The cycle is shortest, at {times[x, y]:.2f} s, with the base at x = {x:.1f} m, y = {y:.1f} m.")
    return times


if __name__ == "__main__":
    main()
