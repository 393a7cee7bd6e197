"""What there is: algorithms, environments and datasets. Each entry has a `name`."""

import sys
from pathlib import Path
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
    from ..catalogue import atari, d4rl, minari, ogbench, unplugged
    from ..catalogue.datasets import SOURCES, find_file

    def row(name: str, env: str | None, can_generate: bool, on_disk: list[str], note: str = "") -> dict[str, Any]:
        return {"name": name, "env": env, "can_generate": can_generate, "on_disk": on_disk, "note": note}

    def sources(name: str) -> list[str]:
        return [source for source in SOURCES if find_file(name, source)]

    rows = [row(name, ogbench.names()[name].env_id, True, sources(name)) for name in ogbench.scores()]
    for name, entry in d4rl.table().items():
        note = f"replaced by {entry.replacement}" if entry.replacement else "" if entry.env_id else "no environment"
        published = {
            "file": Path(entry.file).name,
            "reference_scores": [*entry.references],
            "sha256": entry.sha256 or None,
        }
        rows.append(row(name, entry.env_id, entry.can_generate, sources(name), note) | published)
    for name, replay in ((name, replay) for name in atari.names() if (replay := atari.parse(name))):
        rows.append(row(name, replay.env_id, False, ["official"] * replay.path.exists(), "no public host"))
    for name, sharded in (
        (name, entry) for name, entry in unplugged.table().items() if entry.prefix in ("train", "run_1")
    ):
        rows.append(row(name, sharded.env_id, False, ["official"] * sharded.shards[-1].exists()))
    here = minari.on_disk()
    return rows + [
        row(name, "its own", False, ["file"] * (name in here)) for name in sorted({*minari.PUBLISHED, *here})
    ]
