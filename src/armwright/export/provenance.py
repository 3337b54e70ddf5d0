"""What a generated header says of the model that it was made from."""

import hashlib
from pathlib import Path

from armwright.export.text import comment
from armwright.robot.robot import Robot
from armwright.trajectory.limits import shown


def model_facts(robot: Robot) -> dict[str, str]:
    """Each value is fit for a comment. A file is named without its folder, which is of one machine only."""
    description = robot.description
    facts = {"Robot": comment(robot.name)}
    if description.source:
        source = Path(description.source)
        facts["File"] = comment(source.name)
        if source.is_file():
            facts["SHA-256"] = hashlib.sha256(source.read_bytes()).hexdigest()
    facts["Mass"] = f"{sum(body.inertia.mass for body in robot.model.bodies):.6g} kg in the moving links"
    facts["Gravity"] = f"{shown(robot.gravity)} m/s^2, in world axes"
    if robot.tip:
        facts["Tip"] = comment(robot.tip)
    if description.payloads:
        loads = description.payloads.items()
        facts["Payload"] = ", ".join(f"{load.mass:g} kg on {comment(link)}" for link, load in loads)
    if description.locked:
        facts["Locked"] = ", ".join(f"{comment(joint)} at {q:g}" for joint, q in description.locked.items())
    return facts
