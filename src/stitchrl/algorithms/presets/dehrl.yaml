# DEHRL's runs, from its README, and then the quick preset's changes to them. A rollout is at least two of the top
# level's steps long.

- when: {algorithm: dehrl}
  set: {steps: 200000000, eval_every: 1000000, eval_episodes: 100, log_every: 102400, pixels.encoder: nature}

- when: {algorithm: dehrl, dataset: ["*overcooked-level[01]-*"]}
  set: {bounty.scale: 0.1875}

- when: {algorithm: dehrl, dataset: ["*overcooked-level2-*"]}
  set: {subpolicies: [5, 5], intervals: [4, 12], batch.length: 192}

# The body and its legs, which are what moves in the picture.
- when: {algorithm: dehrl, dataset: [overcooked-*]}
  set: {bounty.columns: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}

- when: {algorithm: dehrl, dataset: [minecraft-*]}
  set:
    {subpolicies: [8, 8, 8], intervals: [4, 4, 4], bounty.distance: l1, top_reward: 0.0, batch.envs: 1, batch.length: 1024, eval_episodes: 10}

- when: {algorithm: dehrl, dataset: [montezuma-*]}
  set: {subpolicies: [5, 5], intervals: [8, 4], lower_reward: 1.0, reward_sign: true, eval_episodes: 10}

- when: {algorithm: dehrl, dataset: [gridworld-*]}
  set: {inverse_mask: true, lower_reward: 1.0, eval_episodes: 1}

# The README also has --subpolicies 5 5 --intervals 4 4, and 5 alone; and each of those with 9.
- when: {algorithm: dehrl, dataset: [explore2d-v0]}
  set: {subpolicies: [5, 5, 5], intervals: [4, 4, 4], top_reward: 0.0, batch.length: 512}

- when: {algorithm: dehrl, dataset: [explore2d-continuous-*, dehrl-*]}
  set:
    {subpolicies: [4], top_reward: 0.0, bounty.columns: [0, 1], bounty.scale: 0.7071, lr: 0.0003, entropy_weight: 0.0, hidden: [64, 64]}

- when: {algorithm: dehrl, dataset: [dehrl-ant-*]}
  set:
    intervals: [128]
    lower_reward: 0.001
    bounty.extend: 1
    bounty.clipping: none
    mask_values: false
    epochs: 10
    model_epochs: 10.0
    batch.length: 2048
    eval_episodes: 10

- when: {algorithm: dehrl, preset: quick}
  set:
    steps: 500000
    eval_every: 50000
    log_every: 16384
    hidden: [64, 64]
    lr: 0.002
    clip: 0.2
    epochs: 3
    entropy_weight: 0.03
    middle_entropy_weight: 0.02
    top_entropy_weight: 0.1
    model_lr: 0.001
    model_width: 64
    model_batch: 128
    model_epochs: 2.0
    warmup_epochs: 8.0
    mask_hidden: [32, 32]
    mask_epochs: 0.5
    mask_lr: 0.003
    pixels.encoder: patches
    batch.size: 512
    batch.envs: 128
    batch.length: 32

- when: {algorithm: dehrl, preset: quick, dataset: ["*overcooked-level1-random-*"]}
  set: {steps: 1500000, eval_every: 100000}

# By the least distance alone, five sub-policies can settle as a pentagon that misses the corners, here and on the plane.
- when: {algorithm: dehrl, preset: quick, dataset: ["*overcooked-level2-*"]}
  set:
    steps: 3000000
    eval_every: 250000
    log_every: 36864
    eval_temperature: 0.5
    settling: 4000000
    enough: 0.15
    bounty.reach: 3.0
    top_epochs: 8
    top_clip: 1.0
    top_noise: 0.2
    top_entropy_weight: 0.03
    batch.envs: 64
    batch.length: 144

- when: {algorithm: dehrl, preset: quick, dataset: [explore2d-v0]}
  set:
    {steps: 600000, eval_every: 100000, settling: 600000, blind: [0, 1], bounty.reach: 3.0, top_hold: 16, batch.envs: 32, batch.length: 256}

- when: {algorithm: dehrl, preset: quick, dataset: [visual-*, gridworld-*, montezuma-*, minecraft-*]}
  set: {lr: 0.0007, model_lr: 0.0005, model_epochs: 1.0, epochs: 2, batch.size: 256, batch.envs: 64}

- when: {algorithm: dehrl, preset: quick, dataset: [gridworld-*]}
  set:
    {steps: 150000, eval_every: 0, log_every: 4096, warmup_updates: 12, warmup_epochs: 2.0, model_batch: 32, model_lr: 0.0002, lr: 0.0003, entropy_weight: 0.1}

- when: {algorithm: dehrl, preset: quick, dataset: [montezuma-*, minecraft-*, visual-overcooked-level2-*]}
  set: {batch.envs: 16, batch.length: 192}

- when: {algorithm: dehrl, preset: quick, dataset: [minecraft-*]}
  set: {steps: 300000, eval_every: 100000, batch.length: 128, middle_entropy_weight: 0.01, top_entropy_weight: 0.01}

- when: {algorithm: dehrl, preset: quick, dataset: [dehrl-*, explore2d-continuous-*]}
  set: {lr: 0.0007, entropy_weight: 0.0}

- when: {algorithm: dehrl, preset: quick, dataset: [dehrl-ant-*]}
  set: {batch.envs: 16, batch.length: 512, epochs: 5}
