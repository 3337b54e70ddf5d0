"""An excitation in words. Its tables and charts are those of a plan."""

from armwright.identification import Excitation
from armwright.report import page, plan
from armwright.trajectory import Plan


def as_plan(excitation: Excitation) -> Plan:
    return Plan(robot=excitation.robot, method="excitation", move=excitation.move, check=excitation.check)


def verdict(excitation: Excitation) -> str:
    ours, random = excitation.condition_number, excitation.random_condition_number
    return (
        f"The motion takes {excitation.move.duration:g} s, within {excitation.share:.0%} of the limits. "
        f"Its base regressor's condition number is {ours:.4g}, against {random:.4g} for the median random "
        "motion."
    )


def start(excitation: Excitation) -> str:
    return f"It starts and ends at rest at q = {','.join(f'{x:.4f}' for x in excitation.move.start)}."


def excitation_page(excitation: Excitation, command: str | None = None) -> str:
    parts = [page.paragraph(start(excitation)), *plan.plan_parts(as_plan(excitation))]
    return page.page(f"Excitation of {excitation.robot.name}", verdict(excitation), parts, command)
