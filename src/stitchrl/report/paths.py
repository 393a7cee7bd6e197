"""A picture of the paths that policies took through a maze: one row for each policy, one column for each task."""

from pathlib import Path

from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .. import files
from ..envs.maze.layouts import CELL, Layout
from ..evaluation.scoring import Score

REACHED, FAILED, INK = "#0072b2", "#e69f00", "#222222"
MAX_TASKS = 8


def draw_paths(path: Path, layout: Layout, scores: dict[str, Score], title: str) -> None:
    (height, width), tasks = layout.walls.shape, min(len(next(iter(scores.values())).by_task) or 1, MAX_TASKS)
    side = 2.3 if tasks > 2 else 4.6
    size = max(side * tasks + 0.4, 8), (side * min(height / width, 2) + 0.3) * len(scores) + 0.7
    figure = Figure(figsize=size, layout="constrained")
    extent = (-1.5 * CELL, (width - 1.5) * CELL, -1.5 * CELL, (height - 1.5) * CELL)
    for row, (label, score) in zip(figure.subplots(len(scores), tasks, squeeze=False), scores.items(), strict=True):
        row[0].set_ylabel(f"{label}: {score.score:.0f}%", fontsize=11)
        for task, axes in enumerate(row, 1):
            axes.imshow(layout.walls, cmap=ListedColormap(["white", "#c9ccd1"]), origin="lower", extent=extent)
            for trace in (trace for trace in score.traces if trace.task == task):
                axes.plot(*trace.path.T, color=REACHED if trace.success else FAILED, linewidth=0.8, alpha=0.7)
                axes.plot(*trace.path[0], "o", color=INK, markersize=2)
                axes.plot(*trace.goal, "*", color=INK, markersize=5)
            if score.by_task:
                axes.set_title(f"Task {task}: {score.by_task[task - 1]:.0f}%", fontsize=10)
            axes.set(xticks=[], yticks=[], frame_on=False, xlim=extent[:2], ylim=extent[2:])
    key = [
        Line2D([], [], color=REACHED, label="reached the goal"),
        Line2D([], [], color=FAILED, label="did not"),
        Line2D([], [], color=INK, marker="o", markersize=3, linestyle="", label="start"),
        Line2D([], [], color=INK, marker="*", linestyle="", label="goal"),
    ]
    figure.legend(handles=key, loc="outside lower center", ncols=len(key), frameon=False)
    figure.suptitle(title, parse_math=False)
    with files.atomic(path) as partial:
        figure.savefig(partial, dpi=110)
