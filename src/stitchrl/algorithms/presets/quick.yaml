# Small settings for a useful result in minutes. They apply on top of the paper's, and their scores are not the paper's.

- when: {goals: false}
  set: {steps: 50000, eval_every: 0, log_every: 1000}

# A short horizon learns fast, and is all that the planner needs.
- when: {goals: true}
  set:
    steps: 20000
    eval_every: 0
    score_evals: 1
    log_every: 1000
    standardize: true
    input_scale: 3.0
    goal_offset: 2.0
    hidden: [128, 128, 128]
    lr: 0.001
    polyak: 0.02
    discount: 0.98
    batch.size: 256
    batch.actor_goals.random: 0.0
    batch.actor_goals.geometric: true
    batch.actor_goals.horizon: 30

- when: {algorithm: [qrl, crl]}
  set: {latent_size: 64}
