"""Our algorithms paired with those of d3rlpy 2.8.1, as far as their definitions are the same. Where they are not:

- Target copies: d3rlpy counts updates from 0 and we from 1, so it is given our count.
- Discrete CQL: d3rlpy has only the `double` form.
- Discrete BC and BCQ: d3rlpy penalises the squares of log-probabilities. Our BCQ penalises the raw logits, and our BC
  nothing. The penalty is set to 0.
- BCQ and BEAR: d3rlpy's decoder applies its tanh only when `with_squash` is false. The flag is inverted here.
- BEAR: d3rlpy adds SAC's entropy terms, so its temperature is set to 10⁻³⁰. It draws the action for Q apart from those
  for the MMD, and is given the first of them. Its multiplier rests while cloning, and takes the actor's rate, which is
  replaced here. The multiplier's backward pass also reaches the actor and cancels the MMD's gradient, so only one of
  the two learns in each case.
- BEAR, CRR and SAC: d3rlpy's actor sees the updated critics and ours the ones from before, and our SAC's target uses
  the updated actor and temperature. The rates concerned are 0, which leaves losses and gradients to compare.
- CRR: d3rlpy has no categorical critic, so ours has one atom. Our gradient clipping is off.
- SAC: d3rlpy's temperature loss is linear in the temperature and ours in its logarithm, so it is not compared.
- CRR and SAC: d3rlpy clips the log deviation at -20 and we at -5. These weights reach neither.
"""

import numpy as np
import torch
from d3rlpy import algos, models
from d3rlpy.torch_utility import TorchMiniBatch
from pairs import ACTIONS, OBS, TWO, Pair, forked, mlp, scramble, tensors

from stitchrl import algorithms as ours

LR = 1e-3
BOTH = {"critic_loss": "critic_loss", "actor_loss": "actor_loss"}


def build(config, **settings):
    """The peer's networks, and a function that trains them."""
    fields = config.__dataclass_fields__
    encoders = {name: models.VectorEncoderFactory(list(TWO)) for name in fields if name.endswith("encoder_factory")}
    rates = {name: LR for name in fields if name.endswith("learning_rate")}
    agent = config(**encoders | rates | settings).create(device="cpu:0")
    agent.create_impl((OBS,), ACTIONS)
    nets = agent.impl.modules
    scramble(*(net for name, net in vars(nets).items() if isinstance(net, torch.nn.Module) and "log_" not in name))
    if decoder := getattr(nets, "vae_decoder", None):
        decode = decoder.forward
        decoder.forward = lambda obs, latent, with_squash: decode(obs, latent, not with_squash)

    def update(step, batch):
        columns = tensors(*batch[:4], batch.next_action, batch.to_go, batch.terminated, np.ones_like(batch.reward))
        return agent.impl.update(TorchMiniBatch(*columns, device="cpu:0"), step)

    return nets, lambda batches: [update(*each) for each in enumerate(batches, 1)]


def critics(read, nets, name="critics"):
    return {name: mlp(read, nets.q_funcs), "target": mlp(read, nets.targ_q_funcs)}


def vae(read, nets):
    return {"vae": forked(read, nets.vae_encoder) + mlp(read, nets.vae_decoder)}


def scalar(read, module):
    return [read(parameter).reshape(()) for parameter in module.parameters()]


def discrete_bc():
    nets, train = build(algos.DiscreteBCConfig, beta=0.0)
    algorithm = ours.BC(lr=LR, hidden=TWO)
    return Pair(algorithm, lambda read: {"": mlp(read, nets.imitator)}, train, {"actor_loss": "loss"}, discrete=True)


def discrete_cql(quantiles):
    head = models.QRQFunctionFactory(n_quantiles=quantiles) if quantiles > 1 else models.MeanQFunctionFactory()
    nets, train = build(algos.DiscreteCQLConfig, alpha=0.7, q_func_factory=head, target_update_interval=3)
    algorithm = ours.Discrete_CQL(0.7, quantiles, double=True, target_every=3, lr=LR, adam_epsilon=1e-8, hidden=TWO)
    losses = {"critic_loss": "loss", "gap": "conservative_loss"}
    return Pair(algorithm, lambda read: critics(read, nets, "values"), train, losses, discrete=True)


def discrete_bcq():
    settings = {"action_flexibility": 0.6, "beta": 0.0, "share_encoder": False, "target_update_interval": 3}
    nets, train = build(algos.DiscreteBCQConfig, **settings)
    algorithm = ours.Discrete_BCQ(0.6, logit_penalty=0.0, target_every=3, lr=LR, adam_epsilon=1e-8, hidden=TWO)

    def parts(read):
        return critics(read, nets, "values") | {"behaviour": mlp(read, nets.imitator)}

    return Pair(algorithm, parts, train, {"critic_loss": "td_loss", "behaviour_loss": "imitator_loss"}, discrete=True)


def bcq():
    nets, train = build(algos.BCQConfig, n_action_samples=10, action_flexibility=0.5)

    def parts(read):
        nudges = {"nudge": mlp(read, nets.policy), "target_nudge": mlp(read, nets.targ_policy)}
        return critics(read, nets) | vae(read, nets) | nudges

    def noise(draws):
        latent, candidates, own = draws
        return [latent, np.concatenate(candidates.swapaxes(0, 1)), own[0]]

    algorithm = ours.BCQ(reach=0.5, lr=LR, hidden=TWO, vae_hidden=TWO)
    return Pair(algorithm, parts, train, BOTH | {"vae_loss": "vae_loss"}, noise)


def bear(kernel, learns="actor", cloning=False):
    actor_lr, multiplier_lr = (LR, 0.0) if learns == "actor" else (0.0, 0.01)
    rates = {"actor": actor_lr, "critic": 0.0, "imitator": 0.0, "temp": 0.0}
    settings = {"initial_temperature": 1e-30, "initial_alpha": 2.0, "mmd_kernel": kernel, "mmd_sigma": 2.0}
    settings |= {f"{name}_learning_rate": rate for name, rate in rates.items()}
    nets, train = build(algos.BEARConfig, warmup_steps=100 * cloning, **settings)
    nets.alpha_optim.optim.param_groups[0]["lr"] = multiplier_lr
    if learns == "actor":
        vars(nets)["alpha_optim"] = None
    rates = {"lr": 0.0, "actor_lr": actor_lr, "multiplier_lr": multiplier_lr}
    algorithm = ours.BEAR(
        kernel=kernel, kernel_width=2.0, cloning_steps=100 * cloning, hidden=TWO, vae_hidden=TWO, **rates
    )

    def parts(read):
        actor = {"actor": forked(read, nets.policy), "log_multiplier": scalar(read, nets.log_alpha)}
        return critics(read, nets) | vae(read, nets) | actor

    def noise(draws):
        latent, candidates, typical, own = draws
        return [latent, candidates, *[own[0]] * (not cloning), np.concatenate(typical), own]

    ungraded = ("log_multiplier" if learns == "actor" else "actor",)
    return Pair(algorithm, parts, train, BOTH | {"vae_loss": "imitator_loss"}, noise, ungraded)


def crr(weighting):
    rates = {"actor_learning_rate": 0.0, "critic_learning_rate": 0.0}
    nets, train = build(algos.CRRConfig, beta=0.05, weight_type=weighting, target_update_interval=3, **rates)
    algorithm = ours.CRR(weighting, 0.05, atoms=1, target_every=3, lr=0.0, max_gradient=np.inf, hidden=TWO)

    def parts(read):
        actors = {"actor": forked(read, nets.policy), "target_actor": forked(read, nets.targ_policy)}
        return critics(read, nets, "critic") | actors

    return Pair(algorithm, parts, train, BOTH)


def sac():
    rates = {f"{name}_learning_rate": 0.0 for name in ("actor", "critic", "temp")}
    nets, train = build(algos.SACConfig, initial_temperature=0.5, **rates)

    def parts(read):
        actor = {"actor": forked(read, nets.policy), "log_temperature": scalar(read, nets.log_temp)}
        return critics(read, nets) | actor

    return Pair(ours.SAC(lr=0.0, hidden=TWO), parts, train, BOTH, lambda draws: draws[::-1], ("log_temperature",))


CASES = [
    *(("discrete_cql", discrete_cql, {"quantiles": count}) for count in (1, 8)),
    ("discrete_bcq", discrete_bcq, {}),
    ("discrete_bc", discrete_bc, {}),
    ("bcq", bcq, {}),
    ("bear", bear, {"kernel": "gaussian"}),
    ("bear", bear, {"kernel": "laplacian", "cloning": True}),
    ("bear", bear, {"kernel": "laplacian", "learns": "multiplier"}),
    *(("crr", crr, {"weighting": weighting}) for weighting in ("exp", "binary")),
    ("sac", sac, {}),
]
