"""What becomes of computed torque's lead over PID as the gear ratio goes from 1 to 100?

    python examples/gear_ratio.py [PAGE]

A UR5e gets the same motor behind ever higher gearboxes. The rotor's inertia grows with the ratio squared and
is the same in every pose, so the coupling that computed torque cancels matters less and less. The motor's
friction grows too, and nobody knows it exactly.
"""

import sys

import numpy as np

import armwright as aw
from armwright.files import write_text
from armwright.report import page
from armwright.report.charts import Axis, Line, Panel, chart_grid
from armwright.studies import default_moves, geared, monte_carlo, perturbed_parameters

RATIOS = np.array([1, 3, 10, 30, 100])
MOTOR = {"rotor_inertia": 2e-4, "damping": 2e-4, "friction": 0.05}  # made up, at the shaft, in SI units
MODEL_ERRORS = {"exact model": 0.0, "model off by up to 5%": 0.05, "model off by up to 20%": 0.2}
TRIALS = 64


def rms_errors(ratio):
    """The median over the trials, with the axes (controller, model error, joint)."""
    arm, _ = geared(aw.load("ur5e"), ratio, MOTOR)
    move = default_moves(arm, duration=1.5)["given"]
    # Both have the default bandwidth, and both compensate gravity and friction from the same model.
    laws = aw.PID(arm, friction=True), aw.ComputedTorque(arm)
    plants = [perturbed_parameters(arm, error, TRIALS) for error in MODEL_ERRORS.values()]
    return [[monte_carlo(arm, law, move, rows, duration=2.4).spread(50) for rows in plants] for law in laws]


def main(output="gear-ratio.html"):
    errors = np.array([rms_errors(ratio) for ratio in RATIOS])
    pid, computed = np.exp(np.log(errors).mean(axis=-1)).transpose(1, 2, 0)  # a geometric mean of the joints
    lead = pid / computed

    def panel(title, unit, figures):
        return Panel(title, unit, list(map(Line, MODEL_ERRORS, [RATIOS] * len(figures), figures)), log=True)

    panels = [
        panel("computed torque's lead", "PID's RMS error over its own", lead),
        panel("RMS error of PID", "rad", pid),
        panel("RMS error of computed torque", "rad", computed),
    ]
    headers = ["gear ratio", *MODEL_ERRORS]
    rows = [[ratio, *map(float, column)] for ratio, column in zip(RATIOS, lead.T, strict=True)]
    verdict = (
        f"From a ratio of {RATIOS[0]} to {RATIOS[-1]}, computed torque's lead over PID goes from "
        f"{lead[0, 0]:.3g} to {lead[0, -1]:.3g} times with an exact model, and from {lead[-1, 0]:.3g} to "
        f"{lead[-1, -1]:.3g} times with one that is off by up to 20%."
    )
    parts = [chart_grid([panels], Axis("gear ratio", log=True), height=320), page.table(headers, rows)]
    write_text(output, page.page("Computed torque against PID behind a gearbox", verdict, parts))
    print(verdict, f"Charts: {output}", sep="\n")
    return lead


if __name__ == "__main__":
    main(*sys.argv[1:])
