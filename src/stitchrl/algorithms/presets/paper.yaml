# Layers apply in order wherever their conditions hold. Per-dataset values follow, from ogbench.csv or corl.csv.

# CORL's protocol. The run settings' own defaults are OGBench's.
- when: {goals: false}
  set: {eval_every: 5000, eval_episodes: 10, score_evals: 1}

- when: {online: scratch}
  set: {eval_every: 25000, snapshots: true}

# What OGBench uses for its discrete datasets. DDPG+BC has no discrete form.
- when: {algorithm: [gciql, qrl, crl], discrete: true}
  set: {actor_loss: awr, alpha: 3.0}

# The protocol of CQL's Atari experiments. Its conservatism is 1 for a tenth of the replay, and 4 for a hundredth.
- when: {dataset: [atari-*]}
  set: {pixels.encoder: nature, pixels.frames: 4, hidden: [], batch.size: 32, eval_every: 50000}

- when: {dataset: [atari-*], algorithm: [discrete_*]}
  set: {quantiles: 200, exploration: 0.001, eval_temperature: 1.0}

- when: {dataset: [atari-*-1pct-*]}
  set: {conservatism: 4.0}
