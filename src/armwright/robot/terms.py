"""What the terms of the equation of motion share: optional wrenches and parameters, and a layout of rows."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from armwright.backends import Call
from armwright.errors import InputError
from armwright.mechanics.kinematics import check_axes
from armwright.mechanics.singularity import require_regular_mass
from armwright.model.model import Model
from armwright.model.parameters import parameter_count, with_parameters
from armwright.robot.base import RobotBase
from armwright.trace import is_tracing
from armwright.trace.lanes import with_spare_lanes
from armwright.values import Array

Axes = Literal["world", "local"]
WrenchesLike = Mapping[str, ArrayLike] | None

# Pairs of a joint and a body that it moves. Above it a batch loops over the rows, which compiles in O(n).
_MOST_PAIRS_UNROLLED = 60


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
        rows: Literal["sparse", "dense"] | None = None,
        explain: Callable[[Model, dict[str, Array], str], None] | None = None,
        **options: Any,
    ) -> Any:
        """As `_call`, with wrenches and parameters as further inputs.

        A term with `rows` takes a layout; they are sparse if a row involves just one joint's own branch.
        """
        values = tuple(arrays.values())
        if wrenches is not None:
            if not isinstance(wrenches, Mapping):
                raise InputError("wrenches must map frame names to wrenches, as in {robot.tip: wrench}.")
            values += tuple(wrenches.values())
        if parameters is not None:
            values += (parameters,)
        key = (term, len(arrays), tuple(wrenches or ()), parameters is None, is_tracing(), *options.values())
        try:
            return Call(self._compiled[key], values)
        except (KeyError, TypeError):  # `_call` says which option does not hash
            pass

        if "axes" in options:
            check_axes(options["axes"])  # also where no wrench makes use of them
        extras: dict[str, tuple[int, ...]] = {f"wrenches[{frame!r}]": (6,) for frame in wrenches or ()}
        if parameters is not None:
            extras["parameters"] = (parameter_count(self.model),)
        if rows:
            pairs = sum(len(self.model.chain(i)) for i in range(len(self.model.bodies)))
            small = rows == "sparse" and pairs <= _MOST_PAIRS_UNROLLED
            options["layout"] = "unrolled" if is_tracing() else "direct" if small else "loop"
        call = self._call(
            _evaluate,
            dict(zip([*arrays, *extras], values, strict=True)),
            {**(shapes or {}), **extras},
            explain=explain,
            single=_evaluate_in_lanes if rows else with_spare_lanes(_evaluate),
            term=term,
            frames=tuple(map(self.model.frame_name, wrenches or ())),
            has_parameters=parameters is not None,
            **options,
        )
        self._compiled[key] = call.compiled
        return call

    def _damped(
        self,
        term: Callable[..., Any],
        arrays: dict[str, Any],
        damping: ArrayLike,
        default: float,
        **more: Any,
    ) -> Any:
        """Left out, the damping is compiled in, which spares the call all Python. Given, it is an input."""
        if damping is default:
            return self._term(term, arrays, damping=default, **more)
        shapes = {**more.pop("shapes", {}), "damping": ()}
        return self._term(term, {**arrays, "damping": damping}, shapes=shapes, **more)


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
