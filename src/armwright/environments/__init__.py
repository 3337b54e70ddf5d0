"""Gymnasium environments of any arm, registered as `armwright/Reach-v0` and `armwright/Track-v0`."""

from armwright.errors import import_extra

_gymnasium = import_extra("gymnasium", "gym", "A Gymnasium environment")

from armwright.environments.envs import ArmEnv as ArmEnv  # noqa: E402
from armwright.environments.envs import ArmVectorEnv as ArmVectorEnv  # noqa: E402

for _task in ("reach", "track"):
    _gymnasium.register(
        f"armwright/{_task.title()}-v0",
        entry_point=f"{__name__}:ArmEnv",
        vector_entry_point=f"{__name__}:ArmVectorEnv",
        kwargs={"task": _task},
    )
