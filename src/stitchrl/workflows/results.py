"""What `train` and `evaluate` both report."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..training.run import Run

if TYPE_CHECKING:
    from ..evaluation.scoring import Score

PLAIN, PLANNED = "", "planned_"  # The prefixes of the two kinds of score.
Row = dict[str, float]


def row_of(scores: "dict[str, Score]") -> Row:
    """One evaluation, as columns of `metrics.csv`."""
    row: Row = {}
    for kind, score in scores.items():
        values = {"score": score.score, "return": score.mean_return, "length": score.mean_length}
        values |= {f"task_{task}": value for task, value in enumerate(score.by_task, 1)}
        row |= {f"eval/{kind}{name}": value for name, value in values.items()}
    return row


def summarise(evaluations: list[list[Row]], plan: bool) -> dict[str, Any]:
    """Scores from the evaluations that count for each seed. With none, the scores are null."""
    summary: dict[str, Any] = {}

    def by_seed(column: str) -> list[float]:
        return [float(np.mean([row[column] for row in rows])) for rows in evaluations]

    for kind in (PLAIN, PLANNED) if plan else (PLAIN,):
        if not all(evaluations):
            summary |= {f"{kind}score": None, f"{kind}scores": [None] * len(evaluations)}
            continue
        scores = by_seed(f"eval/{kind}score")
        summary |= {f"{kind}score": float(np.mean(scores)), f"{kind}scores": scores}
        if tasks := sum(column.startswith(f"eval/{kind}task_") for column in evaluations[0][0]):
            summary[f"{kind}task_scores"] = [float(np.mean(by_seed(f"eval/{kind}task_{i + 1}"))) for i in range(tasks)]
    return summary


def draw(run: Run, scores: "dict[str, Score]", title: str) -> None:
    """Save `paths.png`, where the environment is a maze."""
    if layout := scores[PLAIN].layout:
        from ..report.paths import draw_paths

        labels = {PLAIN: "Policy alone", PLANNED: "With the planner"}
        draw_paths(run.path / "paths.png", layout, {labels[kind]: score for kind, score in scores.items()}, title)


def title(algorithm: str, dataset: dict[str, Any], preset: str) -> str:
    """Names a result together with whatever makes it differ from a paper's."""
    labels = ["regenerated data"] * (dataset["source"] == "generate") + ["quick preset"] * (preset == "quick")
    return f"{algorithm} on {dataset['name'] or dataset['path']}" + (f" ({', '.join(labels)})" if labels else "")
