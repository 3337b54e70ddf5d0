"""Pressing at 20 N while wiping, on a surface of 10 kN/m that is 3 mm too far or too near."""

from dataclasses import replace

import armwright as aw
from benchmarks.harness import Row

NOISE = [0.2, 0.01]  # N, N m


def run():
    for name in ("ur5e", "panda"):
        robot = aw.load(name)
        press, effort = aw.Press.of(robot), robot.limits.effort
        geared = robot.with_drives(rotor_inertia=0.01 * effort)
        torques = aw.Setup(wrench_noise=NOISE)
        goals = aw.Setup(wrench_noise=NOISE, servo=aw.Servo(100 * effort, 2 * effort), holds_gravity=True)
        for plant, setup, law, target in (
            (robot, torques, "hybrid", 1),
            (aw.MujocoPlant(robot), torques, "hybrid", 1),
            (geared, torques, "hybrid", 1),
            (aw.MujocoPlant(geared), torques, "hybrid", 1),
            (robot, torques, "cartesian-impedance", None),
            (geared, goals, "admittance", 1),
            (aw.MujocoPlant(geared), goals, "admittance", 1),
            (geared, goals, "servo", None),
        ):
            mujoco = isinstance(plant, aw.MujocoPlant)
            task = replace(press, robot=plant.robot if mujoco else plant)
            result = aw.compare_contact(plant, task.controllers(law, setup=setup), task, setup=setup)
            (score,) = result.scores.values()
            case = f"{name}{' with rotors' * (task.robot is geared)}: {law}{' in MuJoCo' * mujoco}"
            yield Row(f"{case}, force error after 0.5 s", score.force_error, target=target, unit="N")
            yield Row(f"{case}, path error", 1e3 * score.path_error, unit="mm")
