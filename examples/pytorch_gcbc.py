"""Train in PyTorch on stitchrl's goal-relabelled batches, and score the result. JAX is never imported.

python examples/pytorch_gcbc.py [RUN_FOLDER]
"""

import sys
from itertools import islice

import torch

import stitchrl
from stitchrl.data import Goals, GoalTransitions

NAME = "pointmaze-medium-navigate-v0"


class Policy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        linear, gelu = torch.nn.Linear, torch.nn.GELU()
        self.net = torch.nn.Sequential(linear(4, 128), gelu, linear(128, 128), gelu, linear(128, 2), torch.nn.Tanh())

    def forward(self, obs, goal):
        return self.net(torch.cat([obs - 10, goal - obs], dim=-1) / 5)


torch.manual_seed(0)
policy = Policy()
optimiser = torch.optim.Adam(policy.parameters(), lr=1e-3)
sampler = GoalTransitions(size=256, actor_goals=Goals(geometric=True))
for batch in islice(sampler.batches(stitchrl.load_dataset(NAME, source="generate"), seed=0), 3000):
    obs, goal, action = map(torch.from_numpy, (batch.obs, batch.actor_goal, batch.action))
    optimiser.zero_grad()
    torch.nn.functional.mse_loss(policy(obs, goal), action).backward()
    optimiser.step()

result = stitchrl.evaluate(policy.eval(), NAME, out=sys.argv[1] if len(sys.argv) > 1 else "runs/pytorch-gcbc")
print(f"{result.score:.1f} {result.protocol}, trained on regenerated data. See {result.out}/paths.png")
