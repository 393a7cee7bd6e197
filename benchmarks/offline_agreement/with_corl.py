"""Our algorithms paired with CORL's (github.com/corl-team/CORL). Our listed departures are set aside as follows.

- Initialisers play no part, since the weights are the peer's.
- SAC-N, EDAC and LB-SAC: the peer gets the actor's draw for its temperature too. Its policy starts narrow, since the
  10⁻⁶ that it adds to the tanh's slope shows in actions near the bounds. LB-SAC's LayerNorm, which its critics share,
  is compared with the critics' rate at 0 and without their gradients.
- ReBRAC: after each update, the peer's target actor is moved on to where the actor's new weights would have put it.
- CQL's `cloning_steps` are not compared, nor is dropout, whose masks cannot be shared.
"""

from functools import partial
from unittest.mock import MagicMock

import jax
import numpy as np
import optax
import torch
from pairs import ACTIONS, OBS, SIZE, STEPS, THREE, TWO, WIDTH, Pair, forked, mlp, moment, scramble, tensors
from stand_ins import load

from stitchrl import algorithms as ours

LR, ACTOR_LR = 1e-3, 2e-3  # Large enough for the order of the steps within an update to show.
RATES = {"lr": LR, "actor_lr": ACTOR_LR}
BOTH = {"critic_loss": "critic_loss", "actor_loss": "actor_loss"}


def trained(net, lr=LR):
    return net, torch.optim.Adam(net.parameters(), lr)


def stepping(update, to_go=False):
    def train(batches):
        return [update(tensors(*batch[:5], *[batch.to_go] * to_go)) for batch in batches]

    return train


def scrambled(agent):
    scramble(*(value for value in vars(agent).values() if isinstance(value, torch.nn.Module)))
    return agent


def bc(root):
    peer = load(root / "offline/any_percent_bc.py")
    agent = scrambled(peer.BC(1.0, *trained(peer.Actor(OBS, ACTIONS, 1.0))))
    algorithm, losses = ours.BC(lr=LR, hidden=TWO), {"actor_loss": "actor_loss"}
    return Pair(algorithm, lambda read: {"": mlp(read, agent.actor)}, stepping(agent.train), losses)


def twins(critic):
    return *trained(critic()), *trained(critic())


def delayed(agent, read, prefix=""):
    return {
        f"{prefix}actor": mlp(read, agent.actor),
        f"{prefix}critics": mlp(read, agent.critic_1, agent.critic_2),
        f"{prefix}target_actor": mlp(read, agent.actor_target),
        f"{prefix}target": mlp(read, agent.critic_1_target, agent.critic_2_target),
    }


def td3_bc(root):
    peer = load(root / "offline/td3_bc.py")
    nets = *trained(peer.Actor(OBS, ACTIONS, 1.0)), *twins(partial(peer.Critic, OBS, ACTIONS))
    agent = scrambled(peer.TD3_BC(1.0, *nets))
    return Pair(ours.TD3_BC(lr=LR, hidden=TWO), partial(delayed, agent), stepping(agent.train), BOTH)


def spot(root, phase):
    peer = load(root / "finetune/spot.py")
    nets = *trained(peer.Actor(OBS, ACTIONS, 1.0), ACTOR_LR), *twins(partial(peer.Critic, OBS, ACTIONS))
    vae, online = peer.VAE(OBS, ACTIONS, None, 1.0, WIDTH), phase == "online"
    agent = scrambled(peer.SPOT(1.0, *nets, *trained(vae), lambd=0.7, lambd_cool=online, max_online_steps=STEPS))
    agent.is_online = online
    algorithm = ours.SPOT(support_weight=0.7, hidden=TWO, vae_hidden=TWO, **RATES)

    def density(read):
        return {"vae": forked(read, vae.encoder_shared, vae.mean, vae.log_std) + mlp(read, vae.decoder)}

    def parts(read):
        return density(read) | delayed(agent, read, "td3.")

    def noise(draws):
        return [draws[0], *(latent[:, None] for latent in draws[1:])]

    if phase == "pretraining":
        losses = {"vae_loss": "VAE/vae_loss"}
        return Pair(algorithm, density, stepping(agent.vae_train), losses, update=algorithm.pretrain)
    update = partial(algorithm.update, online=ours.Budget(0, STEPS) if online else None)
    return Pair(algorithm, parts, stepping(agent.train), BOTH, noise, ungraded=("vae",), update=update)


def iql(root, deterministic=False):
    peer = load(root / "offline/iql.py")
    actor = (peer.DeterministicPolicy if deterministic else peer.GaussianPolicy)(OBS, ACTIONS, 1.0)
    nets = *trained(actor, ACTOR_LR), *trained(peer.TwinQ(OBS, ACTIONS)), *trained(peer.ValueFunction(OBS))
    agent = scrambled(peer.ImplicitQLearning(1.0, *nets, beta=10.0, max_steps=STEPS))

    def parts(read):
        values = {"value": agent.vf, "critics": agent.qf, "target": agent.q_target}
        log_std = [] if deterministic else [read(actor.log_std)]
        return {name: mlp(read, net) for name, net in values.items()} | {"actor": mlp(read, actor) + log_std}

    settings = {"inverse_temperature": 10.0, "schedule_steps": STEPS, "deterministic": deterministic}
    losses = {"value_loss": "value_loss", "critic_loss": "q_loss", "actor_loss": "actor_loss"}
    return Pair(ours.IQL(hidden=TWO, **settings, **RATES), parts, stepping(agent.train), losses)


def awac(root):
    peer = load(root / "offline/awac.py")
    actor = peer.Actor(OBS, ACTIONS, WIDTH)
    nets = *trained(actor), *twins(partial(peer.Critic, OBS, ACTIONS, WIDTH))
    agent = scrambled(peer.AdvantageWeightedActorCritic(*nets, awac_lambda=0.03))

    def parts(read):
        return {
            "actor": [*mlp(read, actor), read(actor._log_std)],
            "critics": mlp(read, agent._critic_1, agent._critic_2),
            "target": mlp(read, agent._target_critic_1, agent._target_critic_2),
        }

    return Pair(ours.AWAC(temperature=0.03, lr=LR, hidden=THREE), parts, stepping(agent.update), BOTH)


def cql(root, calibrated=False, target_gap=None, max_backup=False, entropy_backup=False, clipped=False):
    peer = load(root / ("finetune/cal_ql.py" if calibrated else "offline/cql.py"))
    actor, lagrange = peer.TanhGaussianPolicy(OBS, ACTIONS, 1.0), target_gap is not None
    low, high, temperature = (3.0, 3.4, 0.7) if clipped else (-np.inf, np.inf, 1.0)
    agent = (peer.CalQL if calibrated else peer.ContinuousCQL)(
        *twins(partial(peer.FullyConnectedQFunction, OBS, ACTIONS, n_hidden_layers=3)),
        *trained(actor, ACTOR_LR),
        target_entropy=-ACTIONS,
        backup_entropy=entropy_backup,
        policy_lr=ACTOR_LR,
        qf_lr=LR,
        bc_steps=0,
        cql_n_actions=4,
        cql_lagrange=lagrange,
        cql_target_action_gap=target_gap,
        cql_temp=temperature,
        cql_alpha=5.0,
        cql_max_target_backup=max_backup,
        cql_clip_diff_min=low,
        cql_clip_diff_max=high,
    )
    scrambled(agent)
    gaps = {"target_gap": target_gap, "min_gap": low, "max_gap": high, "gap_temperature": temperature}
    algorithm = (ours.Cal_QL if calibrated else ours.CQL)(
        conservatism=5.0, samples=4, max_backup=max_backup, entropy_backup=entropy_backup, hidden=THREE, **gaps, **RATES
    )

    def parts(read):
        affine = np.stack([read(actor.log_std_multiplier.constant), read(actor.log_std_offset.constant)])
        return {
            "soft.actor": [*mlp(read, actor), affine],
            "soft.log_temperature": [read(agent.log_alpha.constant)],
            "soft.critics": mlp(read, agent.critic_1, agent.critic_2),
            "soft.target": mlp(read, agent.target_critic_1, agent.target_critic_2),
            "log_multiplier": [read(agent.log_alpha_prime.constant)],
        }

    def noise(draws):
        own, *many = draws
        backup, uniform, following, current = (array.swapaxes(0, 1) for array in many)
        return [own, backup if max_backup else backup[:, 0], uniform, current, following]

    critic = "qf1_loss + qf2_loss + cql_min_qf1_loss + cql_min_qf2_loss"
    losses = {"critic_loss": critic, "actor_loss": "policy_loss", "temperature": "alpha"}
    return Pair(
        algorithm, parts, stepping(agent.train, calibrated), losses, noise, ("log_multiplier",) * (not lagrange)
    )


def ensemble(name, root, layer_norm=False):
    peer, count, large, lr = load(root / f"offline/{name}.py"), 4, name == "lb_sac", 0.0 if layer_norm else LR
    actor = peer.Actor(OBS, ACTIONS, WIDTH, *[False] * large)
    critic = peer.VectorizedCritic(OBS, ACTIONS, WIDTH, count, *[layer_norm, False] * large)
    learner = getattr(peer, name.replace("_", "").upper())
    agent = scrambled(learner(*trained(actor, ACTOR_LR), *trained(critic, lr), alpha_learning_rate=3e-3))
    agent.log_alpha.data -= 0.5
    actor.log_sigma.bias.data -= 1.5

    def members(read, net):
        linear = [layer for layer in net.critic if isinstance(layer, peer.VectorizedLinear)]
        shared = [p for layer in net.critic if isinstance(layer, torch.nn.LayerNorm) for p in layer.parameters()]
        arrays = [array for layer in linear for array in (read(layer.weight), read(layer.bias)[:, 0])]
        return arrays + [np.tile(read(parameter), (count, 1)) for parameter in shared]

    def parts(read):
        values = {"critics": members(read, critic), "target": members(read, agent.target_critic)}
        return values | {"actor": forked(read, actor), "log_temperature": [read(agent.log_alpha).reshape(())]}

    settings = {"lr": lr, "actor_lr": ACTOR_LR, "temperature_lr": 3e-3} | ({"layer_norm": layer_norm} if large else {})
    algorithm = ours.ALGORITHMS[name](critics=count, hidden=THREE, **settings)
    losses, ungraded = BOTH | {"temperature": "alpha"}, ("critics",) * layer_norm
    return Pair(algorithm, parts, stepping(agent.update), losses, lambda draws: [draws[0], *draws], ungraded)


def rebrac(root):
    peer, rng, polyak = load(root / "offline/rebrac.py"), np.random.default_rng(1), 0.005
    obs, action, key = np.zeros((1, OBS)), np.zeros((1, ACTIONS)), jax.random.key(0)

    def redraw(path, leaf):
        scale = leaf.shape[-2] ** -0.5 if path[-1].key == "kernel" else 0.2
        return np.float32(scale * rng.standard_normal(leaf.shape) + (path[-1].key == "scale"))

    def start(state, net, lr, *inputs):
        live, target = (jax.tree.map_with_path(redraw, jax.eval_shape(net.init, key, *inputs)) for _ in range(2))
        return state.create(apply_fn=net.apply, params=live, target_params=target, tx=optax.adam(lr))

    actor = start(peer.ActorTrainState, peer.DetActor(ACTIONS, WIDTH, layernorm=False), ACTOR_LR, obs)
    critic = start(peer.CriticTrainState, peer.EnsembleCritic(WIDTH, 2), LR, obs, action)

    def leaves(tree):
        names = {"Dense": ("kernel", "bias"), "LayerNorm": ("scale", "bias")}
        return [tree[layer][name] for layer in sorted(tree) for name in names[layer.partition("_")[0]]]

    def members(tree):
        (stacked,) = tree["params"].values()
        return [array[member] for member in range(2) for array in leaves(stacked)]

    def parts(read):
        policy, values = (net.opt_state[0].mu if read is moment else net.params for net in (actor, critic))
        targets = {"target_actor": leaves(actor.target_params["params"]), "target": members(critic.target_params)}
        return targets | {"actor": leaves(policy["params"]), "critics": members(values)}

    def update(step, batch):
        nonlocal actor, critic
        names = "states", "actions", "rewards", "next_states", "dones"
        data = dict(zip(names, map(np.float32, batch[:5]), strict=True), next_actions=batch.next_action)
        before = actor.params
        metrics = peer.Metrics.create(
            ["critic_loss", "q_min", "actor_loss", "bc_mse_policy", "bc_mse_random", "action_mse"]
        )
        td3 = peer.update_td3_no_targets if step % 2 else partial(peer.update_td3, normalize_q=True)
        settings = {"actor_bc_coef": 0.3, "critic_bc_coef": 0.2, "policy_noise": 0.2, "noise_clip": 0.5}
        _, actor, critic, metrics = td3(key, actor, critic, data, metrics=metrics, gamma=0.99, tau=polyak, **settings)
        moved = jax.tree.map(lambda t, new, old: t + polyak * (new - old), actor.target_params, actor.params, before)
        actor = actor.replace(target_params=moved)
        return {name: total for name, (total, updates) in metrics.accumulators.items() if updates}

    algorithm = ours.ReBRAC(actor_cloning=0.3, critic_cloning=0.2, hidden=THREE, **RATES)
    return Pair(algorithm, parts, lambda batches: [update(*each) for each in enumerate(batches)], BOTH)


def dt(root):
    peer, length, episode, scale = load(root / "offline/dt.py"), 5, 20, 0.5
    model = peer.DecisionTransformer(OBS, ACTIONS, length, episode, WIDTH, num_layers=2, num_heads=2)
    scramble(model)

    def windows(rng, discrete):
        obs, action, to_go = (rng.standard_normal((SIZE, length, *n), np.float32) for n in ([OBS], [ACTIONS], []))
        time = rng.integers(episode, size=(SIZE, 1)) + np.arange(length)
        return ours.Window(obs, np.tanh(action), None, None, None, time < episode, np.minimum(time, episode - 1), to_go)

    def padded(batch):
        """With zeros, and with times that run on past the episode's end."""
        valid, time = np.float32(batch.valid), torch.tensor(batch.time[:, :1] + np.arange(length))
        steps = batch.obs * valid[..., None], batch.action * valid[..., None], scale * batch.to_go * valid
        return [*tensors(*steps), time, *tensors(valid)]

    def train(batches):
        """The loss and the optimiser are written inside the script's `train`, so that is what runs."""
        logs = []
        peer.wandb.log, peer.trange = lambda log, step: logs.append(log), lambda steps, **_: range(steps)
        peer.SequenceDataset = peer.wrap_env = peer.print = MagicMock()
        peer.DataLoader, peer.DecisionTransformer = lambda *_, **__: map(padded, batches), lambda **_: model
        schedule = {"learning_rate": LR, "warmup_steps": 3, "update_steps": STEPS}
        peer.train(peer.TrainConfig(device="cpu", target_returns=(), weight_decay=0.5, **schedule))
        return logs

    def parts(read):
        def norms(*layers):
            return [read(parameter) for layer in layers for parameter in layer.parameters()]

        arrays = mlp(read, model.return_emb, model.state_emb, model.action_emb)
        arrays += [read(model.timestep_emb.weight)[:episode], *norms(model.emb_norm, model.out_norm)]
        for block in model.blocks:
            thirds = (np.split(read(p), 3) for p in (block.attention.in_proj_weight, block.attention.in_proj_bias))
            projections = [array.T for layer in zip(*thirds, strict=True) for array in layer]
            arrays += norms(block.norm1, block.norm2) + projections + mlp(read, block.attention, block.mlp)
        return {"": arrays + mlp(read, model.action_head)}

    sizes = {
        "episode_steps": episode,
        "width": WIDTH,
        "layers": 2,
        "heads": 2,
        "batch": ours.Histories(SIZE, length=length),
    }
    dropouts = {f"{kind}_dropout": 0.0 for kind in ("embedding", "attention", "residual")}
    algorithm = ours.DT(return_scale=scale, lr=LR, warmup_steps=3, weight_decay=0.5, **sizes, **dropouts)
    return Pair(algorithm, parts, train, {"actor_loss": "train_loss"}, batch=windows)


CASES = [
    ("bc", bc, {}),
    ("td3_bc", td3_bc, {}),
    ("iql", iql, {}),
    ("iql", iql, {"deterministic": True}),
    ("awac", awac, {}),
    ("cql", cql, {}),
    ("cql", cql, {"target_gap": 0.8, "max_backup": True}),
    ("cql", cql, {"max_backup": True, "entropy_backup": True, "clipped": True}),
    *((name, partial(ensemble, name), {}) for name in ("sac_n", "edac", "lb_sac")),
    ("lb_sac", partial(ensemble, "lb_sac"), {"layer_norm": True}),
    ("rebrac", rebrac, {}),
    ("dt", dt, {}),
    ("cal_ql", partial(cql, calibrated=True), {}),
    ("cal_ql", partial(cql, calibrated=True), {"target_gap": 0.8, "max_backup": True}),
    *(("spot", spot, {"phase": phase}) for phase in ("pretraining", "offline", "online")),
]
