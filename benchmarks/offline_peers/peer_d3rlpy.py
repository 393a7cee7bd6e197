"""d3rlpy 2.8.1, as installed. The loop makes the two calls that `fit` makes for each step."""

from functools import partial

from cases import ACTIONS, ROWS
from d3rlpy import ActionSpace, algos
from d3rlpy.dataset import MDPDataset
from d3rlpy.models import VectorEncoderFactory
from stand_ins import rows

TWO, THREE = VectorEncoderFactory([256, 256]), VectorEncoderFactory([256, 256, 256])
TAPERED, VAE = VectorEncoderFactory([400, 300]), VectorEncoderFactory([750, 750])
NORMED = VectorEncoderFactory([256, 256, 256], use_layer_norm=True)
EMBEDDING = VectorEncoderFactory([128], exclude_last_activation=True)


def actor_critic(config, actor, critic=None, **settings):
    settings = {"batch_size": 256, "n_critics": 2} | settings
    return config(actor_encoder_factory=actor, critic_encoder_factory=critic or actor, **settings)


CONSERVATIVE = {"n_action_samples": 10, "alpha_learning_rate": 0.0, "max_q_backup": False}
CONFIGS = {
    "bc": algos.BCConfig(encoder_factory=TWO, batch_size=256),
    "td3_bc": actor_critic(algos.TD3PlusBCConfig, TWO, update_actor_interval=2),
    "awac": actor_critic(algos.AWACConfig, THREE),
    "iql": actor_critic(algos.IQLConfig, TWO, value_encoder_factory=TWO),
    "cql": actor_critic(algos.CQLConfig, THREE, **CONSERVATIVE),
    "cal_ql": actor_critic(algos.CalQLConfig, THREE, **CONSERVATIVE),
    "rebrac": actor_critic(algos.ReBRACConfig, THREE, NORMED, batch_size=1024, update_actor_interval=2),
    "sac_n": actor_critic(algos.SACConfig, THREE, n_critics=10),
    "dt": algos.DecisionTransformerConfig(
        encoder_factory=EMBEDDING, num_layers=3, num_heads=1, context_size=20, batch_size=64, max_timestep=ROWS
    ),
    "sac": actor_critic(algos.SACConfig, TWO),
    "bcq": actor_critic(algos.BCQConfig, TAPERED, imitator_encoder_factory=VAE, batch_size=100, n_action_samples=10),
    "bear": actor_critic(
        algos.BEARConfig, TWO, imitator_encoder_factory=VAE, n_target_samples=10, n_mmd_action_samples=4, warmup_steps=0
    ),
    "crr": actor_critic(algos.CRRConfig, TWO, n_critics=1, n_action_samples=4, advantage_type="mean"),
    "discrete_cql": algos.DiscreteCQLConfig(encoder_factory=TWO, batch_size=32, n_critics=1),
    "discrete_bcq": algos.DiscreteBCQConfig(encoder_factory=TWO, batch_size=32, n_critics=1, share_encoder=False),
}


def train(algorithm, checkout, clock):
    config, discrete = CONFIGS[algorithm], algorithm.startswith("discrete")
    data = rows(discrete)
    del data["next_observations"]
    space = ActionSpace.DISCRETE if discrete else ActionSpace.CONTINUOUS
    dataset = MDPDataset(**data, action_space=space, action_size=ACTIONS)
    learner = config.create(device="cpu:0")
    learner.build_with_dataset(dataset)
    if algorithm == "dt":
        sample = partial(dataset.sample_trajectory_batch, length=config.context_size)
    else:
        sample = dataset.sample_transition_batch
    while True:
        learner.update(sample(config.batch_size))
        clock.tick()
