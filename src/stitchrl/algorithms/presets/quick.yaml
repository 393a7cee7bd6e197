# Small settings for a useful result in minutes. They apply on top of the paper's, and their scores are not the paper's.

- when: {goals: false}
  set: {steps: 50000, eval_every: 0, log_every: 1000}

- when: {algorithm: [cql, cal_ql, sac_n, edac, lb_sac, spot, bcq, bear, brac]}
  set: {hidden: [128, 128], actor_hidden: [128, 128], vae_hidden: [128, 128]}

- when: {algorithm: [cql, cal_ql]}
  set: {samples: 4, actor_lr: 0.0003}

- when: {algorithm: [lb_sac]}
  set: {steps: 10000, batch.size: 1024, lr: 0.0006}

- when: {algorithm: [spot, bear, brac]}
  set: {pretraining_steps: 10000, cloning_steps: 5000, actor_lr: 0.0003}

- when: {algorithm: [fql, qc, abm, d4pg, crr]}
  set: {hidden: [128, 128], lr: 0.001}

- when: {algorithm: [fql, qc, abm]}
  set: {flow_steps: 5, samples: 4}

- when: {algorithm: [dapg]}
  set: {steps: 2000, step_size: 0.1}

- when: {algorithm: [dt]}
  set: {steps: 5000, width: 64, layers: 2, batch.size: 32, batch.length: 10, lr: 0.001, warmup_steps: 200}

- when: {algorithm: [discrete_*]}
  set: {steps: 20000, batch.size: 128, lr: 0.001, target_every: 250}

- when: {online: scratch}
  set: {steps: 100000, eval_every: 10000}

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

- when: {goals: true, dataset: [antmaze-*]}
  set: {steps: 60000, slow_goals: 0.5, average_steps: 2000}

# With near goals, the arm goes straight to the goal's pose and leaves the cube. Noise frees it when it stalls.
- when: {goals: true, dataset: [cube-single-*]}
  set:
    steps: 60000
    standardize: false
    input_scale: 1.0
    still_goals: 0.25
    average_steps: 2000
    eval_noise: 0.3
    hidden: [192, 192, 192]
    discount: 0.99
    batch.actor_goals.geometric: false

- when: {images: true}
  set: {pixels.encoder: patches, pixels.shift_probability: 0.0, standardize: false, input_scale: 1.0, goal_offset: 0.0}

- when: {dataset: [atari-*]}
  set: {steps: 20000, batch.size: 32, lr: 0.0003, quantiles: 1, target_every: 500, pixels.encoder: nature}

- when: {goals: true, dataset: [powderworld-*]}
  set: {steps: 10000}
