"""What every algorithm must satisfy. The time goes on compiling, so each algorithm's tests share their programs."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pytest
from toys import CELLS, assert_exports, contents, corridor

import stitchrl
from stitchrl import settings
from stitchrl.algorithms import ALGORITHMS, Budget, Phase, Rollout, Rollouts, Spec
from stitchrl.policies.learned import Units
from stitchrl.training.engine import SAMPLE, UPDATE, Engine, key_for

SMALL = {
    **dict.fromkeys(("hidden", "actor_hidden", "vae_hidden"), (8,)),
    **dict.fromkeys(("latent_size", "width", "part_size"), 8),
    **dict.fromkeys(("critics", "samples", "quantiles", "atoms", "batch.length"), 3),
    **dict.fromkeys(("cloning_steps", "pretraining_steps", "warmup_steps", "target_every"), 2),  # All pass in STEPS.
    "batch.size": 16,
    "layers": 1,
    "flow_steps": 2,
    "epochs": 2,
    "const_std": False,
    "actor_dropout": 0.1,
    "target_gap": 1.0,
    "schedule_steps": 50,
    "lr": 0.003,
}
STEPS = 5
OPTIONS = {"env": "none", "log_every": 8, "precision": "float32"}
# Each of these is built like one that always runs.
VARIANTS = ("gcbc", "gciql", "qrl", "crl", "awac", "awr", "rebrac", "spot", "cal_ql", "sac_n", "edac", "lb_sac", "bcq")
VARIANTS += ("bear", "brac", "discrete_bcq", "discrete_cal_ql")
ON_POLICY = [name for name, cls in ALGORITHMS.items() if type(cls().batch) is Rollouts]


@cache
def data_for(discrete):
    return replace(corridor(discrete), rewards=np.random.default_rng(0).normal(size=6000))


class Trained(NamedTuple):
    engine: Engine
    files: dict[str, bytes]
    run: Path


def train(name, steps, out):
    algorithm = settings.replace(ALGORITHMS[name](), SMALL)
    data = data_for(getattr(algorithm, "actions", "") == "discrete")
    stitchrl.train(algorithm, data, steps=steps, out=out, **OPTIONS)


@pytest.fixture(
    scope="module",
    params=[pytest.param(x, marks=[pytest.mark.thorough] * (x in VARIANTS)) for x in ALGORITHMS if x not in ON_POLICY],
)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def whole(name, tmp_path_factory):
    """An unbroken run, and the engine that `train` made for it."""
    out, engines, build = tmp_path_factory.mktemp(name), [], Engine.__init__
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, "__init__", lambda self, *args: engines.append(self) or build(self, *args))
        train(name, 30, out)
    return Trained(*engines, contents(out), out)


def test_onnx_runtime_gives_the_policys_own_actions(name, whole):
    assert_exports(whole.run, data_for(getattr(ALGORITHMS[name](), "actions", "") == "discrete"))


def assert_close(first, second):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5, rtol=1e-3, equal_nan=False), first, second)


def assert_apart(first, second):
    assert max(jax.tree.leaves(jax.tree.map(lambda a, b: np.abs(np.subtract(a, b)).max(), first, second))) > 1e-3


def stack(*trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def unstack(tree):
    return [jax.tree.map(lambda leaf, i=i: np.asarray(leaf)[i], tree) for i in range(2)]


SAMPLING = {}


def batch_at(engine, seed, step):
    """Algorithms with equal samplers share one compiled program."""

    def sample(data, key):
        return engine.gather(data, engine.draw(data, key))

    compiled = SAMPLING.setdefault((engine.algorithm.batch, engine.discount, engine.spec), jax.jit(sample))
    return compiled(engine.data, key_for(seed, SAMPLE, step))


def test_the_compiled_loop_equals_single_updates_vmapped_over_the_float_settings(whole):
    engine = whole.engine
    update = jax.jit(jax.vmap(lambda algorithm, *rest: algorithm.update(*rest)[0], (0, 0, None, None)))
    variants, start = stack(replace(engine.algorithm, lr=0.01), engine.algorithm), engine.init(3).state
    states = stack(start, start)
    for step in range(STEPS):
        states = jax.device_get(update(variants, states, batch_at(engine, 3, step), key_for(3, UPDATE, step)))
    faster, same = unstack(states)
    assert_close(engine.advance([engine.init(3)], [3], 0, STEPS)[0].state, same)
    assert_apart(faster, same)


def test_seeds_trained_together_equal_separate_runs():
    """Each algorithm's update has been vmapped above. The rest is the engine's, so one algorithm stands for all."""
    data = data_for(False)
    units = Units(np.zeros(CELLS, np.float32), np.ones(CELLS, np.float32), data.action_space)
    engine = Engine(settings.replace(ALGORITHMS["td3_bc"](), SMALL), Spec(CELLS, 1), data, units, "float32")
    together = engine.advance_together([engine.init(0), engine.init(1)], [0, 1], 0, STEPS)
    separate = [engine.advance([engine.init(seed)], [seed], 0, STEPS)[0] for seed in (0, 1)]
    assert_close(together, separate)
    assert_close(engine.advance([engine.init(0), engine.init(1)], [0, 1], 0, STEPS), separate)
    assert_apart(together[0].totals, together[1].totals)


def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(name, whole, monkeypatch):
    """These runs borrow the unbroken one's compiled programs, and take everything else from their own folder."""
    run, phases = Engine.run, {phase.name: phase for phase in whole.engine.phases}

    def borrowed(_, program, *args, **options):
        return run(whole.engine, phases[program.name] if isinstance(program, Phase) else program, *args, **options)

    monkeypatch.setattr(Engine, "run", borrowed)
    for steps in (11, 30):
        train(name, steps, "parts")
    assert contents("parts") == whole.files


def test_an_update_on_a_rollout_can_be_vmapped_over_seeds_and_float_settings():
    algorithm, rng = settings.replace(ALGORITHMS["ppo"](), SMALL), np.random.default_rng(0)
    units = Units(np.zeros(CELLS, np.float32), np.ones(CELLS, np.float32), data_for(False).action_space)
    engine, lead = Engine(algorithm, Spec(CELLS, 1), None, units, "float32", Budget(0, 1)), (4, 8)
    (obs, next_obs), action = rng.normal(size=(2, *lead, CELLS)), rng.normal(size=(*lead, 1))
    extras, ended = {"drawn": action, "log_prob": -0.92 - action[..., 0] ** 2 / 2}, rng.random(lead) < 0.3
    batch = Rollout(obs, action, rng.normal(size=lead), next_obs, ended & (rng.random(lead) < 0.5), ended, extras)
    update = jax.jit(lambda algorithm, state, seed, batch: algorithm.update(state, batch, key_for(seed, UPDATE))[0])
    runs = [(algorithm, engine.init(0).state, 0), (replace(algorithm, lr=0.01, clip=0.05), engine.init(1).state, 1)]
    separate = [update(*run, batch) for run in runs]
    assert_close(unstack(jax.vmap(update, (0, 0, 0, None))(*stack(*runs), batch)), separate)
    assert_apart(separate[1], update(algorithm, *runs[1][1:], batch))
