"""How often the default's verdicts and intervals are wrong, on fresh logs of problems with known values.

    python benchmarks/ope_verdicts.py [--trials 10]

Each trial has two calls. The first has 100 policies that are at best as good as the logs, and within a few per cent of
them: it fails if any is called better. The second has five that are clearly better. The networks are 2 x 32.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import stitchrl

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from ope import worlds

OPTIONS = {"discount": worlds.DISCOUNT, "hidden": (32, 32), "lr": 0.003}
EPISODES, BETTER = 1000, "better than the logs"


def tabular(seed):
    rng, logged = np.random.default_rng(seed), worlds.tabular_value(worlds.LOGGING)
    near = (0.85 * worlds.LOGGING + 0.15 * rng.dirichlet(np.ones(worlds.OPTIONS), worlds.STATES) for _ in range(2000))
    tables = [table for table in near if 0.98 * logged < worlds.tabular_value(table) <= logged][:100]
    greedy = np.eye(worlds.OPTIONS)[worlds.REWARD.argmax(1)]
    tables += [share * greedy + (1 - share) * worlds.LOGGING for share in np.linspace(0.5, 1, 5)]
    return worlds.tabular(EPISODES, seed), [(worlds.by_table(x), worlds.tabular_value(x)) for x in tables]


def linear_quadratic(seed):
    rng, logged = np.random.default_rng(seed), worlds.CARELESS.value()
    near = (worlds.Linear(rng.uniform(-0.5, -0.15), rng.uniform(0.7, 1)) for _ in range(2000))
    policies = [policy for policy in near if 1.02 * logged < policy.value() <= logged][:100]
    policies += [worlds.Linear(gain, 0.6) for gain in np.linspace(-0.4, -0.8, 5)]
    return worlds.linear_quadratic(EPISODES, seed), [(policy, policy.value()) for policy in policies]


def traps():
    """Heating more is worse than the logs in each."""
    cases = {
        "A deterministic thermostat": {},
        "A hidden confounder, with logged probabilities": {"exploring": 0.5, "hidden": 2, "logged_chances": True},
        "The same, without them": {"exploring": 0.5, "hidden": 2},
        "Seasonal drift": {"exploring": 0.5, "drift": 0.5},
    }
    for name, changes in cases.items():
        found = stitchrl.evaluate_offline(worlds.thermostat(400, 1000, **changes), lambda obs: 1, **OPTIONS)
        print(f"| {name} | {found.verdict} | {'; '.join(found.reasons)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=10)
    args = parser.parse_args()
    print("| Problem | Trials with a false better | Clearly better, told | Intervals that hold the truth: mb_ff, fqe |")
    for world in (tabular, linear_quadratic):
        false, told, held = [], [], []
        for seed in range(1000, 1000 + args.trials):
            data, policies = world(seed)
            assert len(policies) == 105
            for group in (policies[:100], policies[100:]):
                rows = stitchrl.evaluate_offline(
                    data, dict(enumerate(x for x, _ in group)), seed=seed, **OPTIONS
                ).policies
                better = [row["verdict"] == BETTER for row in rows]
                (false if len(group) == 100 else told).append(any(better) if len(group) == 100 else np.mean(better))
                intervals = ((group[int(row["name"])][1], row["estimates"].values()) for row in rows)
                held.append(
                    np.mean([[x["interval"][0] < truth < x["interval"][1] for x in own] for truth, own in intervals], 0)
                )
        shares = ", ".join(f"{share:.0%}" for share in np.mean(held, axis=0))
        print(f"| {world.__name__} | {sum(false)} of {len(false)} | {np.mean(told):.0%} | {shares} |", flush=True)
    traps()


if __name__ == "__main__":
    main()
