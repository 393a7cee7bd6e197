"""stitchrl: the offline reinforcement learning workbench. Importing it loads no heavy library."""

import importlib
from typing import TYPE_CHECKING, Any

from . import _gymnasium
from .errors import DivergedError, RenderError, UserError

if TYPE_CHECKING:
    from .workflows.act import act
    from .workflows.collect import collect_dataset
    from .workflows.data import convert_dataset, download_dataset, load_dataset
    from .workflows.envs import make_env, make_vector_env
    from .workflows.evaluate import evaluate
    from .workflows.export import export
    from .workflows.generate import generate_dataset
    from .workflows.inspection import inspect_dataset
    from .workflows.offline import evaluate_offline
    from .workflows.policies import load_policy
    from .workflows.policy_set import make_policy_set, true_values
    from .workflows.report import make_report
    from .workflows.skills import show_skills
    from .workflows.sweep import sweep
    from .workflows.train import train

__version__ = "0.1.0"
__all__ = [
    "DivergedError",
    "RenderError",
    "UserError",
    "act",
    "collect_dataset",
    "convert_dataset",
    "download_dataset",
    "evaluate",
    "evaluate_offline",
    "export",
    "generate_dataset",
    "inspect_dataset",
    "load_dataset",
    "load_policy",
    "make_env",
    "make_policy_set",
    "make_report",
    "make_vector_env",
    "show_skills",
    "sweep",
    "train",
    "true_values",
]

_VERBS = {
    "collect": ("collect_dataset",),
    "data": ("convert_dataset", "download_dataset", "load_dataset"),
    "act": ("act",),
    "report": ("make_report",),
    "skills": ("show_skills",),
    "sweep": ("sweep",),
    "export": ("export",),
    "inspection": ("inspect_dataset",),
    "envs": ("make_env", "make_vector_env"),
    "evaluate": ("evaluate",),
    "generate": ("generate_dataset",),
    "offline": ("evaluate_offline",),
    "policy_set": ("make_policy_set", "true_values"),
    "policies": ("load_policy",),
    "train": ("train",),
}


def __getattr__(name: str) -> Any:
    if name == "ope":
        return importlib.import_module(f"{__name__}.ope")
    for module, verbs in _VERBS.items():
        if name in verbs:
            return getattr(importlib.import_module(f"{__name__}.workflows.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


_gymnasium.register_when_imported()
