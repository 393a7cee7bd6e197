"""Pictures of what a hierarchy has learned. Each function gives a PNG."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy.ndimage import gaussian_filter

from . import html
from .figures import COLOURS, STYLE, png

NOTES = {
    "curves": (
        "Learning",
        "Level 0 takes the environment's actions. Each level above picks a sub-policy of the one below.",
    ),
    "outcomes": ("Predicted outcomes", "What each sub-policy is expected to change, from the start of an episode."),
    "masks": (
        "Masks",
        "The attention is the paper's. The change is kept only in the cells that tell which action was taken.",
    ),
    "positions": ("Final positions", "Where episodes ended. They start at the cross."),
    "world": ("The world", "After one episode, from two sides."),
}


def _png(rows: int, columns: int, size: tuple[float, float], draw: Callable[[Any], None]) -> bytes:
    with rc_context(STYLE):
        figure = Figure((columns * size[0], rows * size[1]), layout="constrained")
        draw(figure.subplots(rows, columns, squeeze=False))
        return png(figure)


def curves(rows: list[dict[str, str]], levels: int) -> bytes:
    def line(axes: Any, column: str, **style: Any) -> None:
        if points := [(int(row["step"]), float(row[column])) for row in rows if row.get(column)]:
            axes.plot(*zip(*points, strict=True), marker="." * (len(points) < 20), **style)

    def draw(grid: Any) -> None:
        line(grid[0, 0], "eval/score", color="black")
        for axes, key in zip(grid[0, 1:], ("bounty", "entropy", "model_loss"), strict=True):
            for level in range(levels):
                line(axes, f"train/level{level}_{key}", color=COLOURS[level % len(COLOURS)], label=f"Level {level}")
        for axes, title in zip(grid[0], ("Score", "Raw bounty", "Entropy", "Transition model's loss"), strict=True):
            axes.set(title=title, xlabel="Frames", xlim=0)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.locator_params(nbins=4)
        if grid[0, 2].lines:
            grid[0, 2].legend(frameon=False)

    return _png(1, 4, (2.7, 2.4), draw)


def _show(axes: Any, flat: np.ndarray, shape: tuple[int, ...], title: str, **style: Any) -> None:
    axes.imshow(flat.reshape(shape).mean(-1), **{"cmap": "gray", "vmin": 0, "vmax": 1} | style)
    axes.set_title(title)


def outcomes(start: np.ndarray, changes: list[Any], shape: tuple[int, ...]) -> bytes:
    """For each level: pictures in which red is brighter and blue darker, or arrows in the first two columns."""

    def arrows(grid: Any) -> None:
        for level, (axes, change) in enumerate(zip(grid[0], changes, strict=True)):
            places = np.pad(change.place, ((0, 0), (0, 1)))[:, :2]
            for number, place in enumerate(places):
                colour = COLOURS[number % len(COLOURS)]
                axes.annotate("", place, (0, 0), arrowprops={"arrowstyle": "->", "color": colour, "linewidth": 2})
                axes.text(*1.15 * place, number, color=colour, ha="center", va="center")
            reach = 1.3 * np.abs(places).max() + 1e-9
            axes.set(title=f"Level {level}", xlim=(-reach, reach), ylim=(-reach, reach), aspect=1)

    def pictures(grid: Any) -> None:
        for level, (row, change) in enumerate(zip(grid, changes, strict=True)):
            _show(row[0], start, shape, f"Level {level}, from")
            most = np.abs(change.picture).max()
            for number, (axes, picture) in enumerate(zip(row[1:], change.picture, strict=False)):
                _show(axes, picture, shape, f"Sub-policy {number}", cmap="RdBu_r", vmin=-most, vmax=most)
        for axes in grid.ravel():
            axes.axis("off")

    if not shape:
        return _png(1, len(changes), (2.8, 2.8), arrows)
    return _png(len(changes), 1 + max(len(change.place) for change in changes), (1.4, 1.6), pictures)


def masks(layers: list[np.ndarray], shape: tuple[int, ...]) -> bytes:
    before, after, attention, kept = layers

    def draw(grid: Any) -> None:
        signed: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -1}
        for n, row in enumerate(grid):
            _show(row[0], after[n], shape, "Frame" * (not n))
            _show(row[1], after[n] - before[n], shape, "Change" * (not n), **signed)
            _show(row[2], attention[n] / attention[n].max(), shape, "Attention" * (not n))
            _show(row[3], kept[n] * (after[n] - before[n]), shape, "Masked change" * (not n), **signed)
        for axes in grid.ravel():
            axes.axis("off")

    return _png(len(after), 4, (1.5, 1.55), draw)


def heat_map(places: np.ndarray) -> bytes:
    def draw(grid: Any) -> None:
        reach, axes = 1.1 * np.abs(places).max() + 1e-6, grid[0, 0]
        counts = np.histogram2d(places[:, 1], places[:, 0], 128, [[-reach, reach]] * 2)[0]
        axes.imshow(gaussian_filter(counts, 2) ** 0.5, "magma", origin="lower", extent=(-reach, reach) * 2)
        axes.plot(0, 0, "+", color="white")
        axes.set_title(f"{len(places):,} episodes, median distance {np.median(np.hypot(*places.T)):.4g}")

    return _png(1, 1, (3.8, 3.8), draw)


def side_by_side(pictures: list[np.ndarray]) -> bytes:
    def draw(grid: Any) -> None:
        for axes, picture in zip(grid[0], pictures, strict=True):
            axes.imshow(picture)
            axes.axis("off")

    return _png(1, len(pictures), (4, 4), draw)


def page(title: str, drawn: dict[str, bytes], films: list[Path]) -> str:
    parts = [
        f"<h2>{NOTES[key][0]}</h2>{html.image(content, NOTES[key][0])}<p class=note>{NOTES[key][1]}</p>"
        for key, content in drawn.items()
    ]
    parts += [f"<h2>An episode</h2>{html.video(film.read_bytes())}" for film in films]
    return html.page(title, "".join(parts))
