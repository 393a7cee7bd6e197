# Layers apply in order wherever their conditions hold. OGBench's per-dataset values then follow, from ogbench.csv.

# CORL's protocol. The run settings' own defaults are OGBench's.
- when: {goals: false}
  set: {eval_every: 5000, eval_episodes: 10, score_evals: 1}

# CORL's configs/offline/iql/ for Adroit, here under the ids of Minari's re-recordings.
- when: {algorithm: [iql], dataset: [D4RL/door/*, D4RL/hammer/*, D4RL/pen/*, D4RL/relocate/*]}
  set: {expectile: 0.8, actor_dropout: 0.1}

# What OGBench uses for its discrete datasets. DDPG+BC has no discrete form.
- when: {algorithm: [gciql, qrl, crl], discrete: true}
  set: {actor_loss: awr, alpha: 3.0}
