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
        if score.success_rate is not None and not score.by_task:
            values["success"] = score.success_rate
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


def last_and_best(curves: list[dict[int, Row]]) -> dict[str, Any]:
    """From each seed's evaluations, by step. The best is chosen on the episodes that score it, so it flatters."""
    if not all(curves):
        return {"last_score": None, "best_score": None}
    scores = [{step: row["eval/score"] for step, row in curve.items()} for curve in curves]
    best = [max(by_step.values()) for by_step in scores]
    return {
        "last_score": float(np.mean([by_step[max(by_step)] for by_step in scores])),
        "best_score": float(np.mean(best)),
        "best_scores": best,
        "best_steps": [max(by_step, key=by_step.__getitem__) for by_step in scores],
    }


def online(logs: list[dict[int, Row]], switch: int) -> dict[str, float | None]:
    """The score at the switch, and the shares of the online phase's training and evaluation episodes that failed."""

    def mean(column: str, rows: list[Row]) -> float | None:
        values = [row[column] for row in rows if column in row]
        return float(np.mean(values)) if values else None

    success = mean("eval/success", [row for log in logs for step, row in log.items() if step > switch])
    return {
        "offline_score": mean("eval/score", [log.get(switch, {}) for log in logs]),
        "training_regret": mean("online/training_regret", [log[max(log)] for log in logs]),
        "evaluation_regret": None if success is None else 1 - success,
    }


def draw(run: Run, scores: "dict[str, Score]", title: str) -> None:
    """Save `paths.png`, where the environment is a maze."""
    if layout := scores[PLAIN].layout:
        from ..report.paths import draw_paths

        labels = {PLAIN: "Policy alone", PLANNED: "With the planner"}
        draw_paths(run.path / "paths.png", layout, {labels[kind]: score for kind, score in scores.items()}, title)


def title(algorithm: dict[str, Any], dataset: dict[str, Any] | None, preset: str, env: Any) -> str:
    """Names a result together with whatever makes it differ from a paper's."""
    labels = ["regenerated data"] * bool(dataset and dataset["source"] == "generate")
    labels += ["quick preset"] * (preset == "quick")
    place = f"on {dataset['name'] or dataset['path']}" if dataset else f"in {env['id']}"
    return f"{algorithm['name']} {place}" + (f" ({', '.join(labels)})" if labels else "")
