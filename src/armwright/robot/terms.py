"""What the terms of the equation of motion share: optional wrenches and parameters, and a layout of rows."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.mechanics.kinematics import check_axes
from armwright.mechanics.singularity import require_regular_mass
from armwright.model.model import Model
from armwright.model.parameters import parameter_count, with_parameters
from armwright.robot.base import RobotBase
from armwright.trace import Array, is_tracing

Axes = Literal["world", "local"]
WrenchesLike = Mapping[str, ArrayLike] | None

_MOST_ROWS_UNROLLED = 8  # in a batch; a loop over the rows is a little slower, and compiles in O(n)


class Terms(RobotBase):
    @property
    def moving_joint_names(self) -> tuple[str, ...]:
        """The free joints and their mimic joints, parents first."""
        return tuple(body.joint for body in self.model.bodies)

    def _term(
        self,
        term: Callable[..., Any],
        arrays: Mapping[str, Any],
        wrenches: WrenchesLike = None,
        parameters: ArrayLike | None = None,
        shapes: Mapping[str, tuple[int, ...]] | None = None,
        by_rows: bool = False,
        explain: Callable[[Model, dict[str, Array], str], None] | None = None,
        **options: Any,
    ) -> Any:
        """As `_call`, with wrenches and parameters as further inputs. `by_rows`: `term` takes a layout."""
        arrays, shapes = dict(arrays), dict(shapes or {})
        frames: tuple[str, ...] = ()
        if "axes" in options:
            check_axes(options["axes"])  # also where no wrench makes use of them
        if wrenches is not None:
            if not isinstance(wrenches, Mapping):
                raise InputError("wrenches must map frame names to wrenches, as in {robot.tip: wrench}.")
            frames = tuple(map(self.model.frame_name, wrenches))
            for frame, wrench in wrenches.items():
                arrays[f"wrenches[{frame!r}]"], shapes[f"wrenches[{frame!r}]"] = wrench, (6,)
        if parameters is not None:
            arrays["parameters"], shapes["parameters"] = parameters, (parameter_count(self.model),)
        if by_rows:
            options["layout"] = "unrolled" if self.dof <= _MOST_ROWS_UNROLLED or is_tracing() else "loop"
        return self._call(
            _evaluate,
            arrays,
            shapes,
            explain=explain,
            single=_evaluate_in_lanes if by_rows else None,
            term=term,
            frames=frames,
            has_parameters=parameters is not None,
            **options,
        )


def explain_singular_mass(model: Model, state: dict[str, Array], where: str) -> None:
    if "parameters" in state:
        model, where = with_parameters(model, state["parameters"]), f" with these parameters{where}"
    require_regular_mass(model, state["q"], where)


def _evaluate(
    model: Model,
    *arrays: Array,
    term: Callable[..., Any],
    frames: tuple[str, ...],
    has_parameters: bool,
    **options: Any,
) -> Any:
    state = list(arrays)
    if has_parameters:
        model = with_parameters(model, state.pop())
    for frame in reversed(frames):
        wrenches = options.setdefault("wrenches", {})
        wrenches[frame] = wrenches.get(frame, 0.0) + state.pop()  # None and the tip's name are one frame
    return term(model, *state, **options)


def _evaluate_in_lanes(model: Model, *arrays: Array, **options: Any) -> Any:
    options["layout"] = "lanes"
    return _evaluate(model, *arrays, **options)
