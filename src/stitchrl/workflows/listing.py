"""What there is: algorithms, environments and datasets. Each entry has a `name`."""

import sys
from typing import Any


def algorithms() -> list[dict[str, Any]]:
    from ..algorithms import ALGORITHMS
    from ..algorithms.protocol import has_online_phase

    return [
        {
            "name": name,
            "learns_from": "goals" if cls().batch.has_goals else "rewards" if cls().batch.needs_rewards else "actions",
            "actions": getattr(cls, "actions", "both"),
            "online": has_online_phase(cls()),
            "images": getattr(cls, "takes_images", True),
            "plans": hasattr(cls, "distance"),
            "description": (sys.modules[cls.__module__].__doc__ or "").partition(" (")[0].partition(",")[0],
        }
        for name, cls in ALGORITHMS.items()
    ]


def envs() -> list[dict[str, Any]]:
    from ..envs.registry import ENVS, NAMESPACE

    return [
        {"name": name, "gymnasium_id": NAMESPACE + name, "max_episode_steps": entry.max_episode_steps}
        for name, entry in ENVS.items()
    ]


def datasets() -> list[dict[str, Any]]:
    from ..catalogue import ogbench
    from ..catalogue.datasets import SOURCES, find_file, minari_ids

    published = [
        {
            "name": name,
            "env": ogbench.names()[name].env_id,
            "can_generate": True,
            "on_disk": [source for source in SOURCES if find_file(name, source)],
        }
        for name in ogbench.scores()
    ]
    return published + [
        {"name": name, "env": "its own", "can_generate": False, "on_disk": ["file"]} for name in minari_ids()
    ]
