"""Where a path fails, and why."""

import numpy as np

from armwright.errors import ArmwrightError
from armwright.ik.chain import Chain
from armwright.ik.result import Cause, IKResult
from armwright.values import Array


class PathError(ArmwrightError):
    """A path cannot be followed as far as the pose `index`. `q` holds the joint path before that pose.

    `cause` is "jump", "joint_limit", "singularity" or "unreachable", and `joint` names the joint at fault,
    if one is.
    """

    def __init__(self, index: int, cause: str, reason: str, joint: str | None, q: Array) -> None:
        super().__init__(index, cause, reason, joint, q)
        self.index, self.cause, self.reason, self.joint, self.q = index, cause, reason, joint, q

    def __str__(self) -> str:
        return f"The path fails at pose {self.index}. {self.reason}"


def no_start(chain: Chain, first: IKResult) -> PathError:
    """`first` is the miss at the first pose."""
    joint = chain.model.joint_names[int(first.joint)] if first.joint >= 0 else None
    cause = "joint_limit" if joint else "unreachable"
    return PathError(0, cause, str(first.reason), joint, np.empty((0, chain.model.dof)))


def far_start(chain: Chain, step: Array, bound: float) -> PathError:
    """`step` goes from q0 to the nearest solution of the first pose."""
    joint, move = _largest_move(chain, step)
    reason = (
        f"{move} from q0 to the first pose, and {bound:g} is allowed. "
        "Move the arm there first, or raise max_first_step."
    )
    return PathError(0, "jump", reason, joint, np.empty((0, chain.model.dof)))


def _largest_move(chain: Chain, step: Array) -> tuple[str, str]:
    """The joint's name, and a clause about it."""
    index = int(np.abs(step).argmax())
    name, unit = chain.model.joint_names[index], "m" if chain.model.prismatic[index] else "rad"
    return name, f"Joint {name!r} would move by {abs(step[index]):.3g} {unit}"


def stopped(chain: Chain, path: Array, met: bool, max_step: float, anywhere: IKResult) -> PathError:
    """`path` ends with the attempt at the failing pose; `anywhere` is that pose's result with restarts."""
    names, index = chain.model.joint_names, len(path) - 1
    at_limit = int(chain.joint_at_limit(path[-1][chain.joints]))
    joint: str | None = None
    if met:
        cause = "jump"
        joint, move = _largest_move(chain, path[-1] - path[max(index - 1, 0)])
        reason = (
            f"{move} in one step, and max_step is {max_step:g}. "
            "The poses are too far apart, or pass close to a singularity."
        )
    elif at_limit >= 0 and (anywhere.success or anywhere.cause in (Cause.JOINT_LIMIT, Cause.NOT_FOUND)):
        cause, joint = "joint_limit", names[at_limit]
        reason = f"Joint {joint!r} reaches its limit of {path[-1, at_limit]:.4g}."
        if anywhere.success:
            reason += " Another start may avoid that."
    elif anywhere.success:
        cause = "singularity"
        reason = "The arm meets a singularity, and can reach this pose only by a jump to another branch."
    else:
        cause, reason = "unreachable", str(anywhere.reason)
    return PathError(index, cause, reason, joint, path[:-1])
