from .uncertainty import Uncertainty as Uncertainty
from .uncertainty import read_uncertainty as read_uncertainty
from .uncertainty import uncertainty_path as uncertainty_path
