# The scoreboard in docs/benchmarks.md. `auto` and the planner were tuned on seed 0.
algorithms: [auto]
datasets:
  - pointmaze-medium-stitch-v0
  - pointmaze-large-stitch-v0
  - pointmaze-giant-stitch-v0
  - pointmaze-giant-navigate-v0
  - pointmaze-teleport-stitch-v0
  - antmaze-giant-stitch-v0
source: generate
preset: quick
plan: true
seed: 300
seeds: 3
