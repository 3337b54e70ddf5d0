import numpy as np
import pytest
from support import load_quietly, random_urdf

import armwright as aw
from armwright.studies.comparison import compare
from armwright.studies.model_errors import perturbed_parameters, read_samples
from armwright.studies.sweeps import monte_carlo

ARM = aw.two_link()
MOVE = aw.quintic([0.0, 0.0], [1.0, 0.5], 0.5)


@pytest.mark.parametrize("error", [0.2, 0.95])
@pytest.mark.parametrize("seed", range(3))
def test_perturbed_arms_could_be_built(seed, error):
    robot = load_quietly(random_urdf(seed, 4, drives=True, kinds=["revolute", "prismatic"]))
    rows = perturbed_parameters(robot, error, 300, seed)
    for m, mx, my, mz, xx, xy, xz, yy, yz, zz in rows[:, :40].reshape(-1, 10):
        c = np.array([mx, my, mz]) / m
        central = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]) - m * (
            c @ c * np.eye(3) - np.outer(c, c)
        )
        least, middle, most = np.linalg.eigvalsh(central)
        assert m > 0 and least > 0 and most <= least + middle
    scaled = [name.endswith((".m", ".damping", ".friction")) for name in robot.parameter_names]
    shares = np.abs(rows[:, scaled] / robot.parameters[scaled] - 1).max(axis=0)
    assert (shares <= error).all() and (shares > 0.9 * error).all()
    np.testing.assert_array_equal(perturbed_parameters(robot, error, 5, seed), rows[:5])
    np.testing.assert_allclose(perturbed_parameters(robot, 0.0, 1)[0], robot.parameters, atol=1e-15)


def test_a_name_is_no_robot():
    with pytest.raises(aw.InputError, match="perturbed_parameters takes a Robot"):
        aw.perturbed_parameters("ur5e", 0.1, 3)


def test_the_spread_follows_a_closed_form():
    """At rest with links heavier by the share s, computed torque sags by e = s M⁻¹ g / kp."""
    shares, pose = np.linspace(0.001, 0.02, 20), np.array([0.3, 0.8])
    rows = ARM.parameters * (1 + shares[:, None])
    trials = monte_carlo(ARM, aw.ComputedTorque(ARM), aw.hold(pose, 3.0), rows, tolerance=1.0)
    sag = np.abs(np.linalg.solve(ARM.mass_matrix(pose), ARM.gravity_torque(pose))) / 225
    np.testing.assert_allclose(
        trials.spread([5, 50, 100], "peak_error"), np.outer(shares[[0, 9, 19]], sag), 0.02
    )
    strict = monte_carlo(ARM, aw.ComputedTorque(ARM), aw.hold(pose, 3.0), rows, tolerance=0.0155 * sag)
    assert (trials.failed_share, strict.failed_share) == (0.0, 0.25)


def test_a_diverging_trial_spoils_nothing():
    rows = perturbed_parameters(ARM, 0.1, 10)
    clean = monte_carlo(ARM, aw.ComputedTorque(ARM), MOVE, rows)
    rows[3] *= 1e-3
    spoilt = monte_carlo(ARM, aw.ComputedTorque(ARM), MOVE, rows)
    assert np.flatnonzero(spoilt.diverged).tolist() == np.flatnonzero(spoilt.failed).tolist() == [3]
    np.testing.assert_array_equal(np.delete(spoilt.rms_error, 3, 0), np.delete(clean.rms_error, 3, 0))
    assert np.isfinite(spoilt.spread(50)).all() and np.isinf(spoilt.spread(100)).all()


def test_the_verdict_puts_failures_before_a_small_median():
    rows = ARM.parameters * np.array([[1.0]] * 9 + [[0.2]])  # the last is too light for stiff gains
    laws = {
        "stiff": aw.PID(ARM, kp=2e4, kd=[400, 150], gravity=False),
        "soft": aw.PID(ARM, kp=4e3, kd=[100, 30]),
    }
    result = compare(ARM, laws, {"move": aw.quintic([0, 0.5], [1, 1], 1.0)}, parameters=rows)
    assert result.typical_ratio("stiff", "soft") < 1
    assert result.ranking == ("soft", "stiff")
    assert "soft fails least: the next, stiff, fails in 10%" in result.report().verdict()
    assert "percentile of the trials" in result.report().page()


def test_samples_from_a_table(tmp_path):
    name = ARM.parameter_names[10]
    (path := tmp_path / "samples.csv").write_text(f"joint1.DAMPING;{name}\n0,5;1,25\n0,25;1,5\n")
    rows = read_samples(path, ARM)
    np.testing.assert_array_equal(
        rows[1], ARM.with_parameters({"joint1.damping": 0.25, name: 1.5}).parameters
    )
    for text, message in [("joint1.dampng\n1\n", "joint1.damping"), ("joint1.damping\n-1\n", "negative")]:
        path.write_text(text)
        with pytest.raises(aw.InputError, match=message):
            read_samples(path, ARM)
