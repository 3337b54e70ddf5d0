"""Studies made of several simulations."""

from armwright.studies.gearing import geared as geared
from armwright.studies.model_errors import perturbed_parameters as perturbed_parameters
from armwright.studies.moves import default_moves as default_moves
from armwright.studies.sweeps import monte_carlo as monte_carlo
from armwright.studies.sweeps import sweep as sweep
from armwright.studies.tuning import Budget as Budget
from armwright.studies.tuning import tune as tune
