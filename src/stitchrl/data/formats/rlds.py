"""Episodes in TFRecords: RLDS, as TensorFlow Datasets saves it, and the files that RL Unplugged first published."""

import io
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import machine
from ...errors import UserError
from ..checks import Problem, check_table
from ..dataset import Dataset
from ..spaces import flatten, from_leaves
from . import tfrecord
from .table import plain, provenance, under

# RL Unplugged's tasks in DeepMind Control, and for those with a camera their time limits.
SUITE = """cartpole_swingup cheetah_run finger_turn_hard fish_swim humanoid_run manipulator_insert_ball
manipulator_insert_peg walker_stand walker_walk""".split()  # noqa: SIM905
LOCOMOTION = dict.fromkeys(("humanoid_corridor", "humanoid_gaps", "humanoid_walls", "rodent_escape"), 1000)
LOCOMOTION |= dict.fromkeys(("rodent_gaps", "rodent_mazes", "rodent_two_touch"), 1500)
MAX_DEPTH, MAX_SIDE, MAX_STEP_BYTES = 16, 4096, 1 << 26
CAMERA = (64, 64, 3)  # RL Unplugged's, which it keeps as bare bytes.
ATARI = {"observations": "observation", "actions": "action", "unclipped_rewards": "reward", "discounts": "discount"}
ATARI |= {"clipped_rewards": "clipped_reward"}
HELD_OUT = r".*-(val|validation)\.tfrecord.*"
Arrays = dict[str, np.ndarray]


def shards_in(folder: Path) -> list[Path]:
    """Those of a dataset's folder, or of the latest version in it. A test split is left alone."""
    versions = sorted(
        folder.glob("*.*.*/dataset_info.json"), key=lambda file: [*map(int, re.findall(r"\d+", file.parent.name))]
    )
    found = [file for file in sorted((versions[-1].parent if versions else folder).iterdir()) if tfrecord.is_one(file)]
    return [file for file in found if "-test.tfrecord" not in file.name and file.name[0] != "."]


def read(shards: Sequence[Path]) -> Dataset:
    held_out = [shard for shard in shards if re.fullmatch(HELD_OUT, shard.name)]
    if not held_out or len(held_out) == len(shards):
        return _split(shards)
    return replace(_split([shard for shard in shards if shard not in held_out]), validation=_split(held_out))


def _described(node: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, dict[str, Any]]]:
    """The tensors in `features.json`, by key."""
    if depth > MAX_DEPTH:
        raise UserError(f"features.json nests {key!r} over {MAX_DEPTH} deep, the limit.")
    if "tensor" in node:
        yield key, node["tensor"]
    elif "sequence" in node:
        yield from _described(node["sequence"]["feature"], key, depth + 1)
    for name, child in node.get("featuresDict", {}).get("features", {}).items():
        yield from _described(child, f"{key}/{name}".lstrip("/"), depth + 1)


def _split(shards: Sequence[Path]) -> Dataset:
    features = shards[0].with_name("features.json")
    tensors = dict(_described(json.loads(features.read_bytes()))) if features.exists() else {}
    parts, about, padded, size, texts = list[Dataset](), [], True, 0, set[str]()
    room = machine.memory() / 3
    for shard in shards:
        for number, example in enumerate(tfrecord.examples(shard)):
            where = f"{shard}, record {number}"
            steps, facts = _steps(where, example, tensors)
            texts |= {key for key in facts if key.startswith("steps/")}
            part, ends_in_padding = _episode(where, steps, raw="steps/action" not in "".join(example))
            if parts and part.shapes() != parts[0].shapes():
                raise UserError(f"{where} does not hold the same features, of the same shapes, as the first record.")
            parts.append(part)
            about.append(facts)
            padded, size = padded and ends_in_padding, size + sum(array.nbytes for array in part.arrays().values())
            if size > room:
                raise UserError(f"At {where}, the episodes fill a third of the memory, the limit. Give fewer shards.")
    if not parts:
        raise UserError(f"{shards[0]} holds no episodes. Download or export it again.")
    dataset, notes = Dataset.joined(parts), []
    if padded:
        dataset.actions[dataset.ends - 1] = 0
    if texts:
        text = f"{', '.join(map(repr, sorted(texts)))}: text, which is kept with each episode and not trained on."
        notes.append(Problem(min(texts), 0, dataset.steps, text))
    if (total := re.search(r"-of-(\d+)$", shards[0].name)) and 1 < len(shards) < int(total[1]):
        text = f"only {len(shards)} of its {int(total[1])} shards are read."
        notes.append(Problem("shards", 0, int(total[1]) - len(shards), text))
    metadata = {"episodes": about} | ({"notes": list(map(asdict, notes))} if notes else {})
    return replace(dataset, final_observations=padded, metadata=metadata, provenance=provenance({}, "rlds"))


def _steps(where: str, example: tfrecord.Example, tensors: dict[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """The arrays with a row for each step, and what else is known of the episode."""
    keys = {key: key.removeprefix("steps/") for key in example if key.startswith("steps/")}
    keys = keys or {
        key: ATARI.get(key, key)
        for key in example
        if key in ATARI or re.fullmatch("observation/.+|action|reward|discount|step_type", key)
    }
    counted = [
        key for key, name in keys.items() if name in ("is_first", "is_last", "is_terminal", "reward", "discount")
    ]
    if not counted or not (count := len(example[counted[0]])):
        raise UserError(
            f"{where} is no episode of RLDS or RL Unplugged. It holds: "
            f"{', '.join(map(repr, list(example)[:12])) or 'nothing'}."
        )
    steps, facts = {}, {}
    for key, values in example.items():
        array = _array(f"{where}: {key!r}", values, count, tensors.get(key, {})) if key in keys else None
        if array is not None:
            steps[keys[key]] = array
        else:
            each = (
                list(dict.fromkeys(x.decode(errors="replace") for x in values))
                if isinstance(values, list)
                else plain(values)
            )
            facts[key] = each[0] if len(each) == 1 else each
    return steps, facts


def _array(where: str, values: Any, count: int, tensor: dict[str, Any]) -> np.ndarray | None:
    """None for text."""
    if not len(values) or len(values) % count:
        raise UserError(f"{where} has {len(values):,} values, which is not a whole number for each of {count:,} steps.")
    if isinstance(values, list):
        if values[0].startswith((b"\x89PNG", b"\xff\xd8\xff")):
            values = np.stack([_picture(where, value) for value in values])
            return values if len(values) == count else values.reshape(count, -1, *values.shape[1:])
        if tensor.get("encoding") in ("zlib", "bytes"):
            inflate = tensor["encoding"] == "zlib"
            values = np.stack(
                [
                    np.frombuffer(zlib.decompressobj().decompress(x, MAX_STEP_BYTES) if inflate else x, tensor["dtype"])
                    for x in values
                ]
            )
        elif "camera" in where.rpartition(": ")[2] and len(values[0]) == np.prod(CAMERA):
            return np.stack([np.frombuffer(value, np.uint8).reshape(CAMERA) for value in values])
        elif not tensor and re.match(b"\x78[\x01\x5e\x9c\xda]", values[0]) and not values[0].isascii():
            raise UserError(
                f"{where} is compressed, and only features.json says what it holds. Put that beside the shard."
            )
        else:
            return None
    shape = [int(size) for size in tensor["shape"].get("dimensions", [])] if tensor else [-1] * (values.size > count)
    return values.reshape(count, *shape).astype(tensor.get("dtype", values.dtype))


def _picture(where: str, encoded: bytes) -> np.ndarray:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(encoded), formats=("PNG", "JPEG")) as picture:
            if max(picture.size) <= MAX_SIDE:
                return np.asarray(picture)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"{where} holds an image that cannot be decoded ({error}).") from error
    raise UserError(f"{where} holds an image of {picture.size}, and the limit is {MAX_SIDE} pixels a side.")


def _episode(where: str, steps: Arrays, raw: bool) -> tuple[Dataset, bool]:
    """Also whether its last step holds only an observation, as the standard asks and as many datasets do not."""
    observations, actions = under("observation", steps), under("action", steps)
    if not (observations and actions):
        raise UserError(
            f"{where} has no {'action' if observations else 'observation'} in numbers. It has {', '.join(steps)}."
        )
    rows, rewards = check_table(where, steps), steps.get("reward")
    taken = actions[""] if "" in actions else flatten(actions)
    discounts, flagged = steps.get("discount", np.ones(rows)), steps.get("is_last", np.zeros(rows))[-1].any()
    if control := raw and "step_type" in steps and rows > 1 and rewards is not None:
        # Whole episodes log a reward a row late.
        late = rows > 2 and steps["step_type"][0] == 0 and steps["step_type"][-1] == 2
        rewards = np.append(rewards[1:] if late else rewards[:-1], np.float32(0))
        discounts = discounts if late else discounts[:-1]
    terminal = discounts[-1] == 0 if raw else steps.get("is_terminal", np.zeros(rows))[-1]
    terminated = np.array(terminal, bool).reshape(1)
    padded = control or bool(
        flagged and rows > 1 and not taken[-1].any() and not (rewards is not None and rewards[-1].any())
    )
    own = ("observation", "action", "reward", "is_first", "is_last", "is_terminal", "step_type")
    extras = {key: array for key, array in sorted(steps.items()) if key.partition("/")[0] not in own}
    rewards = None if rewards is None else rewards.reshape(rows)
    seen = from_leaves(dict(sorted(observations.items())))
    return Dataset(seen, taken.copy(), np.array([rows]), terminated, ~terminated, rewards, extras=extras), padded
