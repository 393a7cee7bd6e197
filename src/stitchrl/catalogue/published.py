"""The papers' own scores, and the datasets and algorithms of their tables."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

from . import ogbench

CREDITS = {
    "OGBench": "Park et al., arXiv:2410.20092",
    "CORL": "Tarasov et al., arXiv:2210.07105, last scores",
    "D4RL": "Fu et al., arXiv:2004.07219, as reprinted by Prudencio et al., arXiv:2203.01387",
}


class Row(NamedTuple):
    paper: str
    online: bool  # After fine-tuning.
    dataset: str
    scores: dict[str, float]


@cache
def rows() -> list[Row]:
    found = [Row("OGBench", False, name, {k: row[k] for k in ogbench.AGENTS}) for name, row in ogbench.scores().items()]
    with Path(__file__).with_name("d4rl_scores.csv").open() as stream:
        for row in csv.DictReader(stream):
            paper, mode, dataset = (row.pop(key) for key in ("paper", "mode", "dataset"))
            found.append(Row(paper, mode == "finetune", dataset, {name: float(x) for name, x in row.items() if x}))
    return found
