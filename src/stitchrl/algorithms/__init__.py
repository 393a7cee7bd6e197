"""The algorithms, and everything that a user's own algorithm file imports."""

from ..data import Batch, Demonstrations, GoalBatch, Goals, GoalTransitions, Transitions
from ..nn import Spec, static
from ..policies.controllers import Controller, Reactive, ValueSteps
from .goal.crl import CRL
from .goal.gcbc import GCBC
from .goal.gciql import GCIQL
from .goal.gcivl import GCIVL
from .goal.hiql import HIQL
from .goal.qrl import QRL
from .offline.bc import BC
from .offline.iql import IQL
from .protocol import Algorithm, Metrics, Trainable

ALGORITHMS: dict[str, type] = {cls.__name__.lower(): cls for cls in (GCBC, GCIVL, GCIQL, QRL, CRL, HIQL, BC, IQL)}

__all__ = [
    "ALGORITHMS",
    "BC",
    "CRL",
    "GCBC",
    "GCIQL",
    "GCIVL",
    "HIQL",
    "IQL",
    "QRL",
    "Algorithm",
    "Batch",
    "Controller",
    "Demonstrations",
    "GoalBatch",
    "GoalTransitions",
    "Goals",
    "Metrics",
    "Reactive",
    "Spec",
    "Trainable",
    "Transitions",
    "ValueSteps",
    "static",
]
