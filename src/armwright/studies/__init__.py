"""Studies made of several simulations."""

from armwright.studies.comparison import Comparison, compare, published_comparison
from armwright.studies.controllers import named_controllers
from armwright.studies.gearing import geared
from armwright.studies.model_errors import perturbed_parameters
from armwright.studies.moves import default_moves
from armwright.studies.scenario import Scenario, read_scenario
from armwright.studies.sweeps import Summary, Trials, monte_carlo, sweep
from armwright.studies.tuning import Budget, Tuning, tune

__all__ = [
    "Budget",
    "Comparison",
    "Scenario",
    "Summary",
    "Trials",
    "Tuning",
    "compare",
    "default_moves",
    "geared",
    "monte_carlo",
    "named_controllers",
    "perturbed_parameters",
    "published_comparison",
    "read_scenario",
    "sweep",
    "tune",
]
