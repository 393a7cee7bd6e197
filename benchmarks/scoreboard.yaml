# The scoreboard in docs/benchmarks.md. `auto` and the planners were tuned on seeds 0 and 300 to 302.
algorithms: [auto]
datasets:
  - pointmaze-medium-stitch-v0
  - pointmaze-large-stitch-v0
  - pointmaze-giant-stitch-v0
  - pointmaze-giant-navigate-v0
  - pointmaze-teleport-stitch-v0
  - antmaze-large-stitch-v0
  - antmaze-giant-stitch-v0
  - antmaze-giant-navigate-v0
  - antmaze-teleport-stitch-v0
  - antmaze-large-explore-v0
  - humanoidmaze-large-stitch-v0
  - antsoccer-arena-stitch-v0
  - cube-single-play-v0
  - cube-double-noisy-v0
  - scene-noisy-v0
  - puzzle-4x4-noisy-v0
source: generate
preset: quick
plan: true
seed: 400
seeds: 3
