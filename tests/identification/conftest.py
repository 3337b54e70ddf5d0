import experiments
import pytest

import armwright as aw


@pytest.fixture(scope="session")
def arm():
    return aw.load("ur5e")


@pytest.fixture(scope="session")
def plant(arm):
    return experiments.perturbed(arm)


@pytest.fixture(scope="session")
def move(arm):
    return experiments.wander(arm)


@pytest.fixture(scope="session")
def log(plant, move):
    return experiments.noisy(experiments.exact_log(plant, move))


@pytest.fixture(scope="session")
def small():
    """Three joints, whose fit costs a third as much: the file, the plant and a motion."""
    robot = aw.load("ur5e")
    arm = robot.with_locked(dict.fromkeys(robot.joint_names[3:], 0.0))
    return arm, experiments.perturbed(arm, size=0.1), experiments.wander(arm)


@pytest.fixture(scope="session")
def fit(arm, log):
    return aw.identify(arm, log)
