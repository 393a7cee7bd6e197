"""CORL's configs in our terms: its 459 presets, and a user's own file.

`corl.csv` holds the values in CORL's `configs/`, under its names. A row with no datasets holds for all of them.
"""

import csv
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ...errors import UserError
from ...settings import convert

LOCOMOTION = ("halfcheetah", "hopper", "walker2d")
SHARED_RATE = ("iql", "rebrac", "sac_n", "edac", "lb_sac")  # Their other rates follow `lr` by default.
ENVIRONMENT, SEED = ("env", "env_name", "dataset_name"), ("seed", "train_seed")
# Logging, devices, storage, and what the data or the environment decides here.
IGNORED = """project group name device checkpoints_path deterministic_torch num_workers log_every buffer_size
replay_buffer_size eval_seed test_seed max_action max_traj_len"""
# Choices that no preset makes, or that CORL's script ignores, with the only value that is supported.
FIXED = {"load_model": "", "alpha_multiplier": 1, "cql_importance_sample": True, "target_update_period": 1}
FIXED |= {"use_automatic_entropy_tuning": True, "orthogonal_init": True, "iwae": False, "num_samples": 1}
FIXED |= {"actor_init_w": 0.001, "critic_init_w": 0.003, "num_warmup_steps": 0, "reset_opts": False}
FIXED |= {"use_calibration": False}
# Our name, and CORL's for it.
NAMES = {
    "steps": "max_timesteps num_train_ops update_steps offline_iterations num_offline_updates",
    "online_steps": "online_iterations num_online_updates",
    "eval_every": "eval_freq eval_frequency",
    "eval_episodes": "n_episodes n_test_episodes",
    "standardize": "normalize normalize_states",
    "batch.size": "batch_size",
    "batch.length": "seq_len",
    "discount": "gamma",
    "polyak": "tau soft_target_update_rate",
    "lr": "learning_rate qf_lr critic_lr critic_learning_rate",
    "actor_lr": "policy_lr actor_learning_rate",
    "value_lr": "vf_lr",
    "temperature_lr": "alpha_learning_rate",
    "top_fraction": "frac",
    "temperature": "awac_lambda",
    "expectile": "iql_tau",
    "deterministic": "iql_deterministic",
    "target_noise": "policy_noise",
    "noise_limit": "noise_clip",
    "actor_every": "policy_freq",
    "exploration": "expl_noise",
    "actor_cloning": "actor_bc_coef",
    "critic_cloning": "critic_bc_coef",
    "cloning_floor": "min_decay_coef",
    "layer_norm": "critic_ln critic_layernorm",
    "actor_layer_norm": "actor_ln",
    "critics": "num_critics",
    "diversity": "eta",
    "small_heads": "edac_init",
    "conservatism": "cql_alpha",
    "online_conservatism": "cql_alpha_online",
    "gap_temperature": "cql_temp",
    "samples": "cql_n_actions",
    "max_backup": "cql_max_target_backup",
    "entropy_backup": "backup_entropy",
    "cloning_steps": "bc_steps",
    "support_weight": "lambd",
    "support_floor": "lambd_end",
    "pretraining_steps": "vae_iterations",
    "latent_size": "vae_latent_dim",
    "width": "embedding_dim",
    "layers": "num_layers",
    "heads": "num_heads",
    "episode_steps": "episode_len",
    "max_gradient": "clip_grad",
}
OURS = {theirs: ours for ours, names in NAMES.items() for theirs in names.split()}
COMPOUND = """num_epochs num_updates_on_epoch hidden_dim actor_n_hiddens critic_n_hiddens q_n_hidden_layers
vae_hidden_dim normalize_reward reward_scale reward_bias cql_lagrange cql_target_action_gap cql_clip_diff_min
cql_clip_diff_max mixing_ratio is_sparse_reward lambd_cool target_returns beta"""
KEYS = {*OURS, *FIXED, *ENVIRONMENT, *SEED, *IGNORED.split(), *COMPOUND.split()}


@cache
def configs() -> dict[tuple[str, str, str], dict[str, str]]:
    """By mode (`offline` or `finetune`), algorithm and D4RL dataset."""
    found: dict[tuple[str, str, str], dict[str, str]] = {}
    with Path(__file__).with_name("corl.csv").open() as stream:
        for mode, algorithm, setting, value, datasets in list(csv.reader(stream))[1:]:
            if setting == "env":
                everything = datasets.split()
            for dataset in datasets.split() or everything:
                found.setdefault((mode, algorithm, dataset), {})[setting] = dataset if setting == "env" else value
    return found


@cache
def algorithms() -> set[str]:
    return {algorithm for _, algorithm, _ in configs()}


@cache
def _datasets() -> dict[str, str]:
    return {re.sub("[-_]", "", dataset): dataset for _, _, dataset in configs()}


def dataset_name(name: str) -> str | None:
    """The D4RL dataset that a name, a file's stem or one of Minari's Adroit ids stands for."""
    adroit = re.fullmatch(r"D4RL/(door|hammer|pen|relocate)/(\w+)-v\d+", name)
    return _datasets().get(re.sub("[-_]", "", f"{adroit[1]}-{adroit[2]}-v1" if adroit else name.lower()))


def preset(algorithm: str, dataset: str, online: bool) -> dict[str, Any]:
    """With `online`, the fine-tuning config if there is one. A preset never starts an online phase by itself."""
    modes = ("finetune", "offline") if online else ("offline", "finetune")
    config = next(filter(None, (configs().get((mode, algorithm, dataset)) for mode in modes)), None)
    return {name: x for name, x in translate(algorithm, config, "").items() if name != "online_steps"} if config else {}


def translate(algorithm: str, config: Mapping[str, Any], dataset: str) -> dict[str, Any]:
    """Our settings for one of CORL's configs. Any other key passes through. `dataset` is for a file that names none."""
    left = {str(key).lower(): value for key, value in config.items()}

    def take(key: str, kind: Any = float, default: Any = None) -> Any:
        return convert(key, left.pop(key), kind) if key in left else default

    names = [str(left.pop(key)) for key in ENVIRONMENT if key in left]
    for key in (*IGNORED.split(), *SEED, *{"bc": ["discount"], "td3_bc": ["expl_noise"]}.get(algorithm, [])):
        left.pop(key, None)
    for key, only in FIXED.items():
        if take(key, str if only == "" else bool if isinstance(only, bool) else float, only) != only:
            raise UserError(f"CORL's {key} can only be {only!r} here. Remove it from the config file.")
    settings: dict[str, Any] = {}
    if "num_epochs" in left or "num_updates_on_epoch" in left:
        epoch = take("num_updates_on_epoch", int, 1000)
        counts = {"steps": take("num_epochs", int), "eval_every": take("eval_every", int)}
        settings |= {name: epoch * count for name, count in counts.items() if count is not None}
    if left.keys() & {"hidden_dim", "critic_n_hiddens", "q_n_hidden_layers", "actor_n_hiddens"}:
        size, depth = take("hidden_dim", int, 256), take("critic_n_hiddens", int) or take("q_n_hidden_layers", int, 3)
        settings["hidden"] = [size] * depth
        if algorithm in ("rebrac", "cql", "cal_ql"):
            settings["actor_hidden"] = [size] * take("actor_n_hiddens", int, 3)
    if size := take("vae_hidden_dim", int):
        settings["vae_hidden"] = [size, size]
    if algorithm == "dt":
        settings |= {"return_scale": take("reward_scale")} if "reward_scale" in left else {}
        settings |= (
            {"target_return": max(take("target_returns", tuple[float, ...]))} if "target_returns" in left else {}
        )
    settings |= _rewards(
        algorithm,
        [*names, dataset][0],
        take("normalize_reward", bool),
        take("reward_scale", float, 1),
        take("reward_bias", float, 0),
    )
    gap = take("cql_target_action_gap", float, -1)
    if (lagrange := take("cql_lagrange", bool)) is not None:
        settings["target_gap"] = gap if lagrange else None
    for key, name in (("cql_clip_diff_min", "min_gap"), ("cql_clip_diff_max", "max_gap")):
        if key in left:
            settings[name] = None if "inf" in str(value := left.pop(key)).lower() else value
    if (share := take("mixing_ratio")) is not None:  # Cal-QL's is the offline share, and ReBRAC's the online one.
        settings["online_share"] = share if algorithm == "rebrac" else 1 - share
    if take("is_sparse_reward", bool):
        settings["batch.failure_reward"] = 0
    if take("lambd_cool", bool) is False:
        left["lambd_end"] = 1
    if str(left.get("actor_dropout")).lower() in ("null", "none", "") and "actor_dropout" in left:
        left["actor_dropout"] = 0
    ours = OURS | {"beta": "kl_weight" if algorithm == "spot" else "inverse_temperature"}
    settings |= {ours.get(key, key): value for key, value in left.items()}
    if algorithm in SHARED_RATE and "lr" in settings:  # Equal rates stay equal under `--lr`.
        rates = {name: convert(name, x, float | None) for name, x in settings.items() if name.endswith("lr")}
        settings |= {name: None for name, rate in rates.items() if name != "lr" and rate == rates["lr"]}
    return settings


def _rewards(algorithm: str, dataset: str, normalize: bool | None, scale: float, shift: float) -> dict[str, float]:
    """What CORL's `normalize_reward` means, which depends on the algorithm and on the dataset's name."""
    if not normalize:
        return {} if normalize is None else {"return_span": 0, "batch.reward_scale": 1, "batch.reward_shift": 0}
    if "antmaze" in dataset and algorithm not in ("cql", "cal_ql"):
        scale, shift = (100, 0) if algorithm == "rebrac" else (1, -1)
    span = 1000 * any(name in dataset for name in LOCOMOTION)
    return {"return_span": span, "batch.reward_scale": scale, "batch.reward_shift": shift}
