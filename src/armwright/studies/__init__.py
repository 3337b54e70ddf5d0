"""Studies made of several simulations."""

from armwright.studies.comparison import Comparison as Comparison
from armwright.studies.comparison import compare as compare
from armwright.studies.comparison import published_comparison as published_comparison
from armwright.studies.gearing import geared as geared
from armwright.studies.model_errors import perturbed_parameters as perturbed_parameters
from armwright.studies.moves import default_moves as default_moves
from armwright.studies.scenario import Scenario as Scenario
from armwright.studies.scenario import read_scenario as read_scenario
from armwright.studies.sweeps import Summary as Summary
from armwright.studies.sweeps import Trials as Trials
from armwright.studies.sweeps import monte_carlo as monte_carlo
from armwright.studies.sweeps import sweep as sweep
from armwright.studies.tuning import Budget as Budget
from armwright.studies.tuning import Tuning as Tuning
from armwright.studies.tuning import tune as tune
