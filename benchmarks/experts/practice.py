"""Where the experts practise: the medium maze, steered as in the recipes, with shaped rewards."""

import mujoco
import numpy as np

from stitchrl.collect.experts import senses
from stitchrl.collect.experts.senses import length, unit
from stitchrl.envs.bodies import BODIES
from stitchrl.envs.bodies.ant import BALL
from stitchrl.envs.maze.layouts import LAYOUTS, cells_at, centres
from stitchrl.envs.maze.walls import Walls, add_blocks
from stitchrl.envs.physics import Physics

MAZE = LAYOUTS["medium"]
ENVS = 256


class Practice:
    """A new goal follows each success. `rough` physics is up to four times as fast, and near enough to learn on."""

    kind, tracked, steps = "ant", 0, 300

    def __init__(self, seed, rough):
        body, self.rng, self.everyone = BODIES[self.kind], np.random.default_rng(seed), np.arange(ENVS)
        spec = body.design()
        add_blocks(spec, len(body.movers))
        if rough:
            spec.option.integrator, spec.option.tolerance = mujoco.mjtIntegrator.mjINT_EULER, 1e-4
        self.body = body(spec, ENVS, Physics if rough else None)
        self.physics, self.qpos, self.qvel = self.body.physics, self.body.qpos, self.body.qvel
        self.walls, self.goals = Walls(self.physics, MAZE.walls, body.movers), np.zeros((ENVS, 2))
        self.restart(self.everyone)
        self.age = self.rng.integers(self.steps, size=ENVS)  # So that episodes do not end together.

    @property
    def place(self):
        return self.qpos[:, self.tracked : self.tracked + 2]

    def somewhere(self, cells, spread=1.0):
        return centres(cells) + self.rng.uniform(-spread, spread, cells.shape)

    def new_goals(self, ids):
        """Up to three cells away."""
        near = MAZE.moves[tuple(cells_at(self.place[ids]).T)][:, *MAZE.floor.T] <= 3
        self.goals[ids] = self.somewhere(MAZE.floor[(near * self.rng.random(near.shape)).argmax(1)])

    def restart(self, ids):
        self.physics.clear(ids)
        self.body.shake(ids, [self.rng] * ENVS)
        self.arrange(ids, self.rng.choice(MAZE.floor, len(ids)))
        self.body.refresh(ids)
        self.new_goals(ids)

    def arrange(self, ids, cells):
        self.qpos[ids, :2] = self.somewhere(cells)

    def aim(self):
        here, there = cells_at(self.place), cells_at(self.goals)
        return np.where((here == there).all(1, keepdims=True), self.goals, centres(MAZE.next_cells(here, there)))

    def step(self, actions):
        """Rewards, falls, figures to log, and then what is seen before any restart, and which episodes ended."""
        before, direction = self.qpos.copy(), unit(self.aim() - self.place)
        self.walls.surround(self.everyone)
        self.body.move(self.everyone, actions.clip(-1, 1))
        progress = ((self.place - before[:, self.tracked : self.tracked + 2]) * direction).sum(1)
        arrived = length(self.place - self.goals)[:, 0] <= 0.5
        rewards, fell, figures = self.judge(before, progress, direction, arrived, np.square(actions).mean(1))
        self.new_goals(np.flatnonzero(arrived))
        self.age += 1
        seen, ended = self.sense(), fell | (self.age >= self.steps)
        if ended.any():
            self.restart(np.flatnonzero(ended))
            self.age[ended] = 0
        return rewards, fell, ended, seen, figures | {"progress": progress, "goals": arrived, "falls": fell}

    def toppled(self):
        return (senses.vertical(self.qpos)[:, 2] < 0.3) | (self.qpos[:, 2] > 1.3)


class Walking(Practice):
    def sense(self):
        return senses.ant(self.qpos, self.qvel, unit(self.aim() - self.place))

    def judge(self, before, progress, direction, arrived, effort):
        fell = self.toppled()
        return 10 * progress - 0.3 * effort - 20 * fell, fell, {}


class Dribbling(Practice):
    kind, tracked = "soccer", BALL

    def arrange(self, ids, cells):
        self.qpos[ids, :2], self.qpos[ids, BALL : BALL + 2] = self.somewhere(cells), self.somewhere(cells, 1.3)

    def sense(self):
        return senses.dribbler(self.qpos, self.qvel, self.aim(), MAZE)

    def judge(self, before, progress, direction, arrived, effort):
        was, gap = (length(qpos[:, :2] - qpos[:, BALL : BALL + 2])[:, 0] for qpos in (before, self.qpos))
        fell = self.toppled() | (gap > 5) | (self.qpos[:, BALL + 2] > 1.9)
        cornered = length(senses.away_from_walls(MAZE, self.place))[:, 0].clip(0.6) - 0.6
        rewards = 20 * progress + 10 * (was - gap) + 10 * arrived - 0.3 * (gap.clip(1, 3) - 1) - cornered
        return rewards + 0.2 - 0.15 * effort - 30 * fell, fell, {"gap": gap}


class Running(Practice):
    """A rope on the head carries `lift` of the weight. Half of the episodes begin standing."""

    kind, steps, lift, haste = "humanoid", 400, 0.0, 0.0

    def arrange(self, ids, cells):
        standing = ids[self.rng.random(len(ids)) < 0.5]
        turn = self.rng.uniform(0, np.pi, len(standing))
        self.qpos[standing, 2:] = 0.05 * self.rng.standard_normal((len(standing), 26))
        self.qpos[standing, 2], self.qpos[standing, 3], self.qpos[standing, 6] = 1.32, np.cos(turn), np.sin(turn)
        super().arrange(ids, cells)

    def step(self, actions):
        model = self.physics.model
        weight = 9.81 * model.body("torso").subtreemass
        self.physics.batch.bind("xfrc_applied")[:, model.body("head").id, 2] = self.lift * weight
        return super().step(actions)

    def sense(self):
        return senses.humanoid(self.qpos, self.body.observe(self.everyone), unit(self.aim() - self.place))

    def judge(self, before, progress, direction, arrived, effort):
        seen = self.body.observe(self.everyone)
        head, upright, speed = seen[:, 23], seen[:, 38], (seen[:, 39:41] * direction).sum(1)
        standing = 0.1 ** np.square((1.35 - head).clip(0) / 0.35) * ((upright + 1) / 1.9).clip(0, 1)
        facing = senses.in_heading(self.qpos, direction)[:, 0]
        moving = 0.4 + self.haste * speed.clip(-1, 3) + 0.1 * facing
        rewards = 0.6 * (head / 1.35).clip(0, 1) + standing * moving + 10 * arrived - 0.15 * effort
        return rewards, np.zeros(ENVS, bool), {"standing": head > 1.2, "head": head}
