format: 1
kind: train
algorithm:
  name: bc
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
  eval_every: 5000
  eval_episodes: 10
  eval_temperature: 0.0
  eval_noise: 0.0
  score_evals: 1
  log_every: 5000
  checkpoint_seconds: 60.0
  standardize: true
  input_scale: 1.0
  goal_offset: 0.0
  planner.states: 500
  planner.reach: 1.1
  planner.min_reach: 15.0
  planner.every: 5
  top_fraction: 1.0
  lr: 0.0003
  hidden:
  - 3
  batch.size: 8
  batch.reward_scale: 1.0
  batch.reward_shift: 0.0
