"""Identification: errors on real logs, the whole loop in simulation, and the commands' time and memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import armwright as aw
from benchmarks.harness import ROBOTS, Row, fresh_process

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import experiments

LOGS = ROBOTS.parent / "logs"
DRAWS = 200


def run():
    warnings.simplefilter("ignore", aw.ArmwrightWarning)
    with tempfile.TemporaryDirectory() as folder:
        if LOGS.is_dir():
            yield from real_logs(Path(folder))
        yield from whole_loop(Path(folder))
        yield from an_hour(Path(folder))
    yield from coverage()


def real_logs(folder):
    for name, most in experiments.REAL_LOGS.items():
        fit, validation = experiments.real_fit(LOGS / name)
        error = experiments.ten_hertz_error(validation, fit.predict(validation.t, validation.q))
        yield Row(f"{name}: validation error", error, target=most, unit="%")
        plain, _ = experiments.real_fit(LOGS / name, "wls")
        rival = experiments.ten_hertz_error(validation, plain.predict(validation.t, validation.q))
        yield Row(f"{name}: validation error", error, "wls", rival, 1, unit="%")
        links = fit.masses[: -1 if any(x.code == "tool" for x in fit.findings) else None]
        factor = np.exp(max(abs(np.log(mass.value / mass.before)) for mass in links))
        yield Row(f"{name}: largest change of a mass", factor, target=3, unit="x")
        files = [
            LOGS / name / "robot.urdf",
            LOGS / name / "train.csv",
            "--validate",
            LOGS / name / "validation.csv",
        ]
        files += ["--couple", "joint_6=joint_5"] * (name == "staubli_tx40")
        seconds = fresh_process("-m", "armwright", "identify", *files, "-o", folder / "arm.urdf", runs=1)
        yield Row(f"{name}: command, with model and report", seconds, target=3)


def whole_loop(folder):
    yield Row(
        "excite panda: command",
        fresh_process("-m", "armwright", "excite", "panda", "-o", folder / "a.csv", runs=1),
        target=20,
    )
    robot, found = experiments.designed("panda")
    yield Row(
        "excite panda: condition number",
        found.condition_number,
        "median random",
        found.random_condition_number,
        3,
        unit=" ",
    )

    plant, move = experiments.perturbed(robot), found.move
    fit = aw.identify(robot, experiments.simulated_log(plant, robot.with_drives(rotor_inertia=0.1), move))
    new = aw.quintic(move.start, move.start + 0.4, 1.5)
    ours, nominal = (
        1e3 * np.linalg.norm(aw.simulate(plant, aw.ComputedTorque(x), new).rms_error)
        for x in (fit.robot, robot)
    )
    yield Row("tracking of a new motion, identified model", ours, "nominal model", nominal, 10, unit="mrad")

    loaded = experiments.simulated_log(plant.with_payload(1.0, [0.02, 0, 0.05]), plant, move, seed=1)
    mass = aw.identify(fit.robot, loaded, only="payload").payload.mass
    yield Row("1 kg payload on the identified model: error", 100 * abs(mass - 1), target=1, unit="%")

    stiffness = 150 * robot.limits.effort
    elastic = plant.with_drives(stiffness=stiffness, spring_damping=1e-3 * stiffness)
    springs = aw.identify(
        robot, experiments.simulated_log(elastic, plant, move, elastic=True)
    ).robot.model.drives
    yield Row(
        "joint stiffness: worst error", 100 * abs(springs.stiffness / stiffness - 1).max(), target=5, unit="%"
    )

    start = time.perf_counter()
    fit.uncertainty.sample(fit.robot, 100)
    yield Row("one physical draw from the fit's uncertainty", (time.perf_counter() - start) / 100)


def an_hour(folder):
    robot, found = experiments.designed("panda")
    log = experiments.noisy(experiments.exact_log(experiments.perturbed(robot), found.move, 1000))
    header, *lines = experiments.csv_text(log).splitlines()
    rows = [line.partition(",")[2] for line in lines]
    with open(folder / "hour.csv", "w") as file:
        print(header, file=file)
        for first in range(0, 3_600_000, len(rows)):
            file.writelines(f"{(first + i) / 1000},{row}\n" for i, row in enumerate(rows))
    command = [sys.executable, "-m", "armwright", "identify", "panda", folder / "hour.csv", "--json"]
    start = time.perf_counter()
    with subprocess.Popen([*command, "-o", folder / "arm.urdf"], stdout=subprocess.PIPE) as process:
        error = json.load(process.stdout)["errors"]["percent"]
        usage = os.wait4(process.pid, 0)[2]
    yield Row("an hour at 1 kHz, 7 joints: command", time.perf_counter() - start, target=60)
    yield Row("an hour at 1 kHz, 7 joints: processor time", usage.ru_utime + usage.ru_stime)
    yield Row("an hour at 1 kHz, 7 joints: memory", usage.ru_maxrss * 1024 / 1e9, target=2, unit="GB")
    yield Row("an hour at 1 kHz, 7 joints: held-out error", error, unit="%")


def coverage():
    """Every other draw has torque noise that is correlated over 0.1 s."""
    robot, found = experiments.designed("ur5e")
    plant = experiments.perturbed(robot)
    base, exact = aw.base_parameters(plant), experiments.exact_log(plant, found.move)
    hits = np.zeros((DRAWS, len(base)))
    for seed in range(DRAWS):
        fit = aw.identify(robot, experiments.noisy(exact, seed, colour=50 if seed % 2 else 1))
        low, high = np.transpose([x.interval for x in fit.base_parameters[: len(base)]])
        hits[seed] = (low <= base.values) & (base.values <= high)
    yield Row(f"95% intervals that cover the truth, {DRAWS} draws", 100 * hits.mean(), target=99, unit="%")
    yield Row("the same: misses", 100 - 100 * hits.mean(), target=10, unit="%")
    yield Row("the same: misses of the worst parameter", 100 - 100 * hits.mean(axis=0).min(), unit="%")
