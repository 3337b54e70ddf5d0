"""What becomes of computed torque's lead over PID as the gear ratio goes from 1 to 100?

    python examples/gear_ratio.py [PAGE]

A UR5e gets the same motor behind ever higher gearboxes. The rotor's inertia grows with the ratio squared and
is the same in every pose, so the coupling that computed torque cancels matters less and less. Plain PID
also lacks acceleration feed-forward, so a second PID has it, with one constant inertia for each joint, as
industrial drives do.
"""

import sys
from dataclasses import dataclass

import numpy as np

import armwright as aw
from armwright.files import write_text
from armwright.report import page
from armwright.report.charts import Axis, Line, Panel, chart_grid
from armwright.studies import default_moves, geared

RATIOS = np.array([1, 3, 10, 30, 100])
MOTOR = {"rotor_inertia": 2e-4, "damping": 2e-4, "friction": 0.05}  # made up, at the shaft, in SI units
MODEL_ERRORS = {"exact model": 0.0, "5% model error": 0.05, "20% model error": 0.2}
RIVALS = ("PID", "PID + J q''")
TRIALS = 64


@dataclass(frozen=True, eq=False)
class WithInertia(aw.Controller):
    """A PID's torque plus inertia · qdd_ref."""

    pid: aw.Controller
    inertia: np.ndarray = aw.gain()

    def initial_memory(self, state):
        return self.pid.initial_memory(state)

    def step(self, memory, state, ref, dt):
        tau, memory = self.pid.step(memory, state, ref, dt)
        return tau + self.inertia * ref.qdd, memory


def rms_errors(ratio):
    """The median over the trials, with the axes (controller, model error, joint)."""
    arm, _ = geared(aw.load("ur5e"), ratio, MOTOR)
    move = default_moves(arm, duration=1.5)["given"]
    # All have the default bandwidth, and compensate gravity and friction from the same model.
    pid = aw.PID(arm, friction=True)
    laws = aw.ComputedTorque(arm), pid, WithInertia(arm, pid, arm.mass_matrix(move(0.75).q).diagonal())
    plants = [aw.perturbed_parameters(arm, error, TRIALS) for error in MODEL_ERRORS.values()]
    return [[aw.monte_carlo(arm, law, move, rows, 2.4).spread(50) for rows in plants] for law in laws]


def main(output="gear-ratio.html"):
    """Returns the leads, with the axes (rival, model error, ratio)."""
    errors = np.array([rms_errors(ratio) for ratio in RATIOS])
    computed, *rivals = np.exp(np.log(errors).mean(axis=-1)).transpose(1, 2, 0)  # the joints' geometric mean
    leads = np.array(rivals) / computed

    panels, tables = [], []
    for rival, lead in zip(RIVALS, leads, strict=True):
        lines = [Line(label, RATIOS, row) for label, row in zip(MODEL_ERRORS, lead, strict=True)]
        lines.append(Line("no lead", RATIOS, np.ones(len(RATIOS)), guide=True))
        panels.append(Panel(f"Lead over {rival}", "its RMS error / computed torque's", lines, log=True))
        rows = [[label, *row] for label, row in zip(MODEL_ERRORS, lead.tolist(), strict=True)]
        tables.append(page.table([f"Lead over {rival}, at a ratio of", *RATIOS], rows))
    changes = [
        f"over {rival} goes from {lead[0, 0]:.3g} to {lead[0, -1]:.3g} times with an exact model, and from "
        f"{lead[-1, 0]:.2g} to {lead[-1, -1]:.2g} with 20% model error"
        for rival, lead in zip(RIVALS, leads, strict=True)
    ]
    verdict = f"From a ratio of 1 to 100, computed torque's lead {'; that '.join(changes)}."
    parts = [chart_grid([panels], Axis("gear ratio", log=True), height=320), *tables]
    write_text(output, page.page("Computed torque against PID behind a gearbox", verdict, parts))
    print(verdict, f"Charts: {output}", sep="\n")
    return leads


if __name__ == "__main__":
    main(*sys.argv[1:])
