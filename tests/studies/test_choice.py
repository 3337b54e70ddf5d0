"""The file that takes a judged controller to an export."""

import json

import numpy as np
import pytest

import armwright as aw
from armwright.control.registry import CONTROLLERS, named_controller

ARM = aw.load("scara").with_drives(friction=0.3, rotor_inertia=0.01).with_payload(1.5, (0.0, 0.02, 0.05))
SETUP = aw.Setup(control_period=2e-3, delay=1e-3, encoder_step=[1e-5, 2e-5, 1e-6, 0.0], holds_gravity=True)


@pytest.mark.parametrize("name", CONTROLLERS)
def test_it_comes_back_as_it_was(tmp_path, name):
    law = aw.Limiter(named_controller(ARM, name, {}, period=4e-3, bandwidth=9.0, gravity=False), margin=0.01)
    aw.Choice(law, SETUP).save(tmp_path / "choice.json")
    read = aw.read_choice(tmp_path / "choice.json")
    np.testing.assert_equal(read.controller.gains, law.gains)
    np.testing.assert_equal(vars(read.setup), vars(SETUP))
    assert read.controller.robot.description.payloads[ARM.tip].mass == 1.5
    state = aw.State(np.array([0.3, 0.5, 0.05, 0.2]), np.full(4, 0.1))
    ref = aw.Reference(state.q + 1e-3, state.qd, state.qd)
    ours, theirs = (x.command(x.initial_memory(state), state, ref, 2e-3)[0] for x in (read.controller, law))
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda x: x.update(version=2), "version 2"),
        (lambda x: x.pop("format"), "not a choice"),
        (lambda x: x.pop("robots"), "lacks the entry 'robots'"),
        (lambda x: x.update(setup=[]), "wrong form"),
        (lambda x: x["setup"].update(dealy=0.1), "Did you mean 'delay'"),
        (lambda x: x["controller"].update({"class": "os.system"}), "Unknown controller"),
        (lambda x: x["controller"]["gains"].update(kp=-1), "kp must not be negative"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, edit, words):
    aw.Choice(aw.PID(ARM), SETUP).save(path := tmp_path / "choice.json")
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))
    with pytest.raises(aw.InputError, match=f"choice.json.*{words}"):
        aw.read_choice(path)


def test_a_law_is_exported_at_the_period_that_it_was_judged_at(tmp_path):
    arm = ARM.with_limits(effort=60.0, velocity=3.0)
    aw.export_c(aw.Choice(aw.ComputedTorque(arm), aw.Setup(control_period=4e-3)), tmp_path, check=False)
    assert "CTL_PERIOD 0.004 " in (tmp_path / "ctl.h").read_text()


def test_code_is_not_saved(tmp_path):
    class Own(aw.PID):
        pass

    with pytest.raises(aw.InputError, match="Own is code"):
        aw.Choice(Own(ARM), SETUP).save(tmp_path / "choice.json")
