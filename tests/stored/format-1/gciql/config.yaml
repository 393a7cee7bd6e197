format: 1
kind: train
algorithm:
  name: gciql
  sha256: null
dataset:
  name: pointmaze-medium-stitch-v0
  source: generate
  path: data.npz
  sha256: 476d168f504d8b5652430702ee6a695306cba2d1dec881fe9dc1c34ee64e820e
  format: ogbench
  recipe:
    seed: 0
    episodes: 1
  episodes: 1
  steps: 201
  validation_sha256: null
env: null
preset: paper
plan: false
precision: float32
seeds:
- 0
settings:
  steps: 2
  eval_every: 100000
  eval_episodes: 50
  eval_temperature: 0.0
  eval_noise: 0.0
  score_evals: 3
  log_every: 5000
  checkpoint_seconds: 60.0
  standardize: true
  input_scale: 1.0
  goal_offset: 0.0
  planner.states: 500
  planner.reach: 1.1
  planner.min_reach: 15.0
  planner.every: 5
  expectile: 0.9
  actor_loss: ddpgbc
  alpha: 0.003
  discount: 0.99
  polyak: 0.005
  lr: 0.0003
  hidden:
  - 3
  actor_hidden: null
  layer_norm: true
  const_std: true
  batch.size: 8
  batch.value_goals.current: 0.2
  batch.value_goals.random: 0.3
  batch.value_goals.geometric: true
  batch.value_goals.horizon: null
  batch.actor_goals.current: 0.0
  batch.actor_goals.random: 0.5
  batch.actor_goals.geometric: false
  batch.actor_goals.horizon: null
  batch.subgoal_steps: null
  batch.reward_shift: -1.0
