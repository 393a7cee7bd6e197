"""What a dataset can be read with, and still teach the wrong thing. Each finding has its rows and its cure."""

import math
from typing import Any

import numpy as np

from .checks import Problem, problem_at
from .dataset import Dataset, blocks
from .spaces import Box, image_fields, leaves
from .tables.columns import listed
from .tables.schema import Schema, names_of

SAMPLE, MAX_COLUMNS = 20_000, 2000
JUMP = 10  # Times the 95th percentile of a column's steps.
TELLS, DETERMINED = 0.98, 0.02  # Shares of a variance.


class Doctor:
    """Images are left out, and so are columns past the first 2,000."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.schema = dataset, Schema.stored(dataset.metadata.get("table"))
        self.actions, self.space = dataset.actions.reshape(len(dataset.actions), -1), dataset.action_space
        images = image_fields(dataset.observations)
        self._arrays = {
            k: x.reshape(len(x), -1) for k, x in sorted(leaves(dataset.observations).items()) if k not in images
        }
        numbered = [f"{k or 'observations'}[{n}]" for k, x in self._arrays.items() for n in range(x.shape[1])]
        self.names = (names_of(self.schema.observations) if self.schema else numbered)[:MAX_COLUMNS]
        self.action_names = [f"actions[{k}]" for k in range(self.actions.shape[1])]
        if self.schema:
            self.action_names = (
                [f.name for f in self.schema.actions] if self.schema.choices else names_of(self.schema.actions)
            )
        rows = np.flatnonzero(dataset.logged)
        self.rows = np.random.default_rng(0).choice(rows, min(SAMPLE, len(rows)), replace=False)
        self.sample, self.found = self.vectors(self.rows), list[Problem]()
        self.follows = np.ones(len(self.actions), bool)  # Whether a row comes from the one before it.
        self.follows[dataset.starts] = False

    def vectors(self, rows: Any) -> np.ndarray:
        parts = [np.zeros((len(self.actions[rows]), 0), np.float32), *(x[rows] for x in self._arrays.values())]
        return np.concatenate(parts, axis=1, dtype=np.float32)[:, :MAX_COLUMNS]

    def report(self, key: str, rows: np.ndarray, text: str) -> None:
        self.found += problem_at(self.dataset, key, rows, text)

    def examine(self) -> dict[str, Any]:
        """The figures. The problems gather in `found`."""
        self._ends()
        self._rewards()
        if self.names:
            self._columns()
            self._giveaways()
        return {"action_columns": self._actions(), "action_variation": self.variation()}

    def _ends(self) -> None:
        data, lengths = self.dataset, self.dataset.lengths
        last = data.starts + lengths - 1
        doubled = data.terminated & (lengths == 1) & np.append(False, (data.terminated & (lengths > 1))[:-1])
        if doubled.sum() > data.terminated.sum() / 5:
            cure = "Flag only an episode's last row, or name an --episode column."
            self.report(
                "terminals",
                last[doubled],
                f"a terminal straight after another, which makes an episode of one step. {cure}",
            )
        timed = data.terminated & (lengths == lengths.max())
        if lengths.max() > 1 and timed.sum() >= max(3, data.episodes / 4):
            cure = "If that is a time limit, flag it as a truncation: a terminal says that no reward could follow."
            self.report(
                "terminals",
                last[timed],
                f"episodes terminate after exactly {lengths.max()} steps, and none is longer. {cure}",
            )

    def _rewards(self) -> None:
        data = self.dataset
        if data.rewards is not None and not np.ptp(rewards := data.rewards[data.logged]) and not data.terminated.any():
            self.report(
                "rewards",
                np.flatnonzero(data.logged),
                f"every reward is {rewards[0]:g}, so no success is logged and there is nothing to improve on. Log the "
                "successes, or imitate with bc.",
            )
        elif (success := data.extras.get("success", data.extras.get("is_success"))) is not None and not success.any():
            self.report("infos/success", np.flatnonzero(data.logged), "no step succeeds. Add episodes that do.")

    def _columns(self) -> None:
        """One pass finds the columns that never change, and the steps in which many leap at once."""
        pairs = self.rows[self.follows[self.rows]]
        steps = np.abs(self.vectors(pairs) - self.vectors(pairs - 1)) if len(pairs) > 100 else self.sample * 0
        usual = np.percentile(steps, 95, axis=0)
        limit, first = np.where(usual > 0, np.maximum(JUMP * usual, self.sample.std(0) / 2), np.inf), self.vectors([0])
        varies, leaps = np.zeros(len(self.names), bool), np.zeros(len(self.actions), bool)
        enough = max(min(2, len(limit)), math.ceil(np.isfinite(limit).sum() / 4))
        for cut in blocks(*self._arrays.values()):
            block = self.vectors(slice(max(cut.start - 1, 0), cut.stop))
            varies |= (block != first).any(0)
            leaps[max(cut.start, 1) : cut.stop] = (np.abs(np.diff(block, axis=0)) > limit).sum(1) >= enough
        if not varies.all() and len(self.actions) > 1:
            constant = listed(name for name, own in zip(self.names, varies, strict=True) if not own)
            self.report(
                "observations",
                np.arange(len(self.actions)),
                f"{constant} never changes, so a policy cannot know what to do if it ever does. Check the logging, or "
                "--ignore it.",
            )
        self.report(
            "observations",
            np.flatnonzero(leaps & self.follows),
            "the state jumps from the row before, as at a reset, and no flag marks it. End the episode on the row "
            "before.",
        )

    def _giveaways(self) -> None:
        """A column that holds the last action is fine. So only rows in which the target has just changed count."""
        data = self.dataset
        targets = dict(zip(self.action_names, self.actions.T, strict=True))
        if data.rewards is not None:
            targets[self.schema.columns.reward if self.schema else "rewards"] = data.rewards
        columns = dict(zip(self.names, self.sample.T, strict=True))
        first = 0
        for field in self.schema.observations if self.schema else ():
            own, first = self.sample[:, first : first + field.width], first + field.width
            if field.labels and own.size:
                for name in names_of([field]):
                    columns.pop(name, None)
                columns[field.name] = own.argmax(1)
        orders = {name: np.argsort(values, kind="stable") for name, values in columns.items()}
        for target, values in targets.items():
            own = values[self.rows].astype(float)
            counted = ~self.follows[self.rows] | (own != values[self.rows - 1])
            if counted.sum() < 30 or not own[counted].var():
                continue
            allowed = min((1 - TELLS) * own[counted].var() + np.ptp(own) ** 2 / counted.sum(), own[counted].var() / 5)
            for name, order in orders.items():  # In the order of a column that tells, neighbours have like targets.
                if np.square(np.diff(own[order[counted[order]]])).mean() / 2 < allowed:
                    self.report(
                        name,
                        np.flatnonzero(data.logged),
                        f"it gives away its own row's {target!r}. If it is not known before the action is chosen, "
                        "--ignore it or shift it down a row.",
                    )

    def _actions(self) -> list[dict[str, Any]]:
        data, space, taken = self.dataset, self.space, self.actions[self.dataset.logged]
        rows, (least, most), described = np.flatnonzero(data.logged), data.action_range, []
        changes = data.metadata.get("limits", {}).get("max_change")
        for k, name in enumerate(self.action_names):
            values = taken[:, k]
            described.append({"name": name, "min": float(least[k]), "max": float(most[k])})
            if least[k] == most[k] and len(rows) > 1:
                self.report(
                    name,
                    rows,
                    "it is always the same, so the logs cannot show what another would do. Log other values, or leave "
                    "it out.",
                )
            if not isinstance(space, Box) or least[k] == most[k]:
                continue
            low, high, slack = space.low[k], space.high[k], 1e-4 * (space.high[k] - space.low[k])
            saturated = (values <= low + slack) | (values >= high - slack)
            described[-1] |= {"low": low, "high": high, "saturated": float(saturated.mean())}
            self.report(
                name,
                rows[(values < low - slack) | (values > high + slack)],
                f"outside its bounds, {low:g} to {high:g}. A policy stays inside them. Check the bounds and the units.",
            )
            if saturated.mean() > 0.5 and len(rows) > 100:
                self.report(
                    name,
                    rows[saturated],
                    f"at a bound in {saturated.mean():.0%} of the steps. If it is really a switch, make it a discrete "
                    "action.",
                )
            if changes:
                fast = np.append(False, np.abs(np.diff(self.actions[:, k])) > changes[k] + slack)
                self.report(
                    name,
                    np.flatnonzero(fast & self.follows & data.logged),
                    f"it changes by more than --max-change, {changes[k]:g}, which a policy never will. Check the "
                    "limit.",
                )
        return described

    def variation(self) -> float | None:
        """The share of the actions' variance that neither a linear fit nor the nearest other state explains."""
        taken = self.actions[self.rows].astype(float)
        if len(taken) < 100 or not self.names or not (spread := taken.std(0)).any():
            return None
        x = (self.sample - self.sample.mean(0)) / (self.sample.std(0) + 1e-9)
        half, asked = len(x) // 2, min(len(x) // 2, 1000)
        nearest = taken[(np.square(x[:half]).sum(1) - 2 * x[-asked:] @ x[:half].T).argmin(1)]
        if isinstance(self.space, Box):
            ones = np.column_stack([x, np.ones(len(x))])
            fit = np.linalg.solve(
                ones[:half].T @ ones[:half] + 1e-3 * np.eye(ones.shape[1]), ones[:half].T @ taken[:half]
            )
            errors = (
                np.square(ones[-asked:] @ fit - taken[-asked:]).mean(0),
                np.square(nearest - taken[-asked:]).mean(0) / 2,
            )
            share = float((np.minimum(*errors)[spread > 0] / spread[spread > 0] ** 2).mean())
        else:
            share = float((nearest != taken[-asked:]).mean() / (taken != np.roll(taken, 1, 0)).mean())
        if share < DETERMINED:
            self.report(
                "actions",
                np.flatnonzero(self.dataset.logged),
                f"the observation all but decides the action ({share:.1%} of its variance is left), so the logs cannot "
                "show that another would do better. Expect only imitation, or log some exploration.",
            )
        return min(share, 1.0)
