"""Writes the made-up logs of the tutorial: a greenhouse whose heater was set by a careless rule.

python examples/greenhouse_log.py
"""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

TARGETS = {"lettuce": 16, "tomato": 22}


def step(inside, outside, crop, heater):
    """The temperature half an hour later, and the reward."""
    after = inside + 0.15 * (outside - inside) + 0.05 * heater
    return after, -abs(after - TARGETS[crop]) - 0.005 * heater


def day(date, choose, rng):
    """48 rows. `choose` sets the heater, from 0 to 100."""
    crop, inside, weather = rng.choice(list(TARGETS)), rng.uniform(12, 24), rng.uniform(0, 8)
    for tick in range(48):
        outside = weather - 4 * np.cos(2 * np.pi * tick / 48)
        heater = choose(inside, outside, crop)
        after, reward = step(inside, outside, crop, heater)
        numbers = np.round([inside, outside, heater, reward], 2).tolist()
        yield [date + timedelta(minutes=30 * tick), f"{date:%F}", crop, *numbers]
        inside = after


def write(name, days, seed):
    rng = np.random.default_rng(seed)

    def careless(inside, outside, crop):
        return np.clip(45 + 5 * (19 - inside) + rng.normal(0, 22), 0, 100)

    with Path(name).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Time", "Day", "Crop", "Inside", "Outside", "Heater command", "Score"])
        for number in days:
            writer.writerows(day(datetime(2026, 1, 1) + timedelta(number), careless, rng))


if __name__ == "__main__":
    write("greenhouse.csv", range(200), seed=0)
    write("recent.csv", range(200, 230), seed=1)
