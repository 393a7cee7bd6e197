"""The algorithms, and everything that a user's own algorithm file imports."""

from typing import Any

from ..data import (
    Batch,
    Demonstrations,
    GoalBatch,
    Goals,
    GoalTransitions,
    GuidedRollouts,
    Histories,
    ReturnTransitions,
    Rollout,
    Rollouts,
    SarsaTransitions,
    Transitions,
    Window,
    Windows,
)
from ..nn import Spec, static
from ..policies.controllers import Controller, Greedy, Jittered, Reactive, ValueSteps
from .discrete.bcq import Discrete_BCQ
from .discrete.cal_ql import Discrete_Cal_QL
from .discrete.cql import Discrete_CQL
from .goal.crl import CRL
from .goal.gcbc import GCBC
from .goal.gciql import GCIQL
from .goal.gcivl import GCIVL
from .goal.hiql import HIQL
from .goal.qrl import QRL
from .goal.saw import SAW
from .hierarchy.dehrl import DEHRL
from .offline.abm import ABM
from .offline.awac import AWAC
from .offline.awr import AWR
from .offline.bc import BC
from .offline.bcq import BCQ
from .offline.bear import BEAR
from .offline.brac import BRAC
from .offline.cal_ql import Cal_QL
from .offline.cql import CQL
from .offline.crr import CRR
from .offline.dt import DT
from .offline.edac import EDAC
from .offline.fql import FQL
from .offline.iql import IQL
from .offline.lb_sac import LB_SAC
from .offline.qc import QC
from .offline.rebrac import ReBRAC
from .offline.sac_n import SAC_N
from .offline.spot import SPOT
from .offline.td3_bc import TD3_BC
from .online.d4pg import D4PG
from .online.dapg import DAPG
from .online.ppo import PPO
from .online.sac import SAC
from .protocol import Algorithm, Budget, Metrics, Phase, Trainable

_GOAL = GCBC, GCIVL, GCIQL, QRL, CRL, HIQL, SAW
_CORL = BC, IQL, TD3_BC, AWAC, CQL, ReBRAC, SAC_N, EDAC, LB_SAC, DT, SPOT, Cal_QL
_OTHERS = (
    BCQ,
    BEAR,
    BRAC,
    AWR,
    CRR,
    ABM,
    FQL,
    QC,
    Discrete_CQL,
    Discrete_BCQ,
    Discrete_Cal_QL,
    SAC,
    PPO,
    D4PG,
    DAPG,
    DEHRL,
)
ALGORITHMS: dict[str, type] = {cls.__name__.lower(): cls for cls in (*_GOAL, *_CORL, *_OTHERS)}
# The papers' names for an algorithm with one setting changed.
ALIASES: dict[str, Any] = {"bc_10": BC(top_fraction=0.1), "brac_p": BRAC(penalty="policy"), "brac_v": BRAC()}

__all__ = [
    "ABM",
    "ALGORITHMS",
    "ALIASES",
    "AWAC",
    "AWR",
    "BC",
    "BCQ",
    "BEAR",
    "BRAC",
    "CQL",
    "CRL",
    "CRR",
    "D4PG",
    "DAPG",
    "DEHRL",
    "DT",
    "EDAC",
    "FQL",
    "GCBC",
    "GCIQL",
    "GCIVL",
    "HIQL",
    "IQL",
    "LB_SAC",
    "PPO",
    "QC",
    "QRL",
    "SAC",
    "SAC_N",
    "SAW",
    "SPOT",
    "TD3_BC",
    "Algorithm",
    "Batch",
    "Budget",
    "Cal_QL",
    "Controller",
    "Demonstrations",
    "Discrete_BCQ",
    "Discrete_CQL",
    "Discrete_Cal_QL",
    "GoalBatch",
    "GoalTransitions",
    "Goals",
    "Greedy",
    "GuidedRollouts",
    "Histories",
    "Jittered",
    "Metrics",
    "Phase",
    "ReBRAC",
    "Reactive",
    "ReturnTransitions",
    "Rollout",
    "Rollouts",
    "SarsaTransitions",
    "Spec",
    "Trainable",
    "Transitions",
    "ValueSteps",
    "Window",
    "Windows",
    "static",
]
