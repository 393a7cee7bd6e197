# Layers apply in order wherever their conditions hold. Per-dataset values follow, from ogbench.csv or corl.csv.

# CORL's protocol. The run settings' own defaults are OGBench's.
- when: {goals: false}
  set: {eval_every: 5000, eval_episodes: 10, score_evals: 1}

- when: {online: scratch}
  set: {eval_every: 25000, snapshots: true}

# What OGBench uses for its discrete datasets. DDPG+BC has no discrete form.
- when: {algorithm: [gciql, qrl, crl], discrete: true}
  set: {actor_loss: awr, alpha: 3.0}
