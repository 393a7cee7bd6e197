"""Off-policy evaluation: estimators, their checks, and DOPE's metrics. The verb is `stitchrl.evaluate_offline`."""

from ..catalogue.dope import read as catalogue
from .metrics import Metrics, bootstrap, score

__all__ = ["Metrics", "bootstrap", "catalogue", "score"]
