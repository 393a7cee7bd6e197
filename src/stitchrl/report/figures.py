"""A report's figures. Each is a row or grid of panels, which a page shows one by one so that they can wrap."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from .grouping import Cells
from .statistics import AGGREGATES
from .trials import Trial

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#333333", "#999933")
STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
STYLE |= {"svg.fonttype": "none", "svg.hashsalt": "stitchrl", "pdf.fonttype": 42, "axes.titlesize": 9, "axes.titley": 1}
MOST_ARMS, ACROSS = 16, 4


class Plot(NamedTuple):
    key: str
    title: str
    note: str
    panels: Mapping[str, Callable[[Any], None]]  # By title, what draws on its axes.
    legend: dict[str, dict[str, str]]
    size: tuple[float, float] = (3.2, 2.3)  # Of a panel, in inches.
    left: float = 0.55  # The room for its labels.


@contextmanager
def _styled() -> Iterator[None]:
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser has its own fonts.
        yield


def png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", dpi=110)
    return file.getvalue()


def plots_of(summary: dict[str, Any], cells: Cells) -> list[Plot]:
    """With more than 16 arms, they show those with the highest IQM, or else mean score."""

    def rank(arm: str) -> tuple[bool, float]:
        iqm, scores = summary["aggregates"][arm]["iqm"], [cell["score"] for cell in summary["scores"][arm].values()]
        return iqm is None, -(np.mean(scores) if iqm is None else iqm)

    styles = styles_for(sorted((arm for arm in cells if summary["scores"][arm]), key=rank)[:MOST_ARMS])
    cut = f" The leading {MOST_ARMS} are shown." * (len(cells) > MOST_ARMS)
    ranked = {arm: summary["aggregates"][arm] for arm in styles if summary["aggregates"][arm]["iqm"] is not None}
    labels = [textwrap.fill(arm, 26) for arm in ranked]
    lines = [line for label in labels for line in label.split("\n")]
    left = 0.25 + 0.075 * max(map(len, lines), default=0)
    tall = 0.75 + len(labels) * (0.12 + 0.14 * max((label.count("\n") + 1 for label in labels), default=0))
    intervals = {title: partial(_intervals, key, ranked, labels, styles) for key, title in AGGREGATES.items() if ranked}
    curves: dict[str, Any] = {}
    for name in summary["datasets"]:
        own = {arm: [t for t in cells[arm].get(name, ()) if len(t.curve) > 1 and not t.trouble] for arm in styles}
        curves |= {name: partial(_curves, own, styles)} if any(own.values()) else {}
    profiles, budgets = summary["profiles"], summary["expected_online_performance"]
    searched = styles_for(list(dict.fromkeys(name for row in budgets.values() for name in row)))
    plots = [
        Plot("aggregates", "Aggregates", cut, intervals, {}, (left + 2.0, tall), left),
        Plot(
            "curves",
            "Learning curves",
            f"The mean over seeds, and their range. Fine-tuning begins at the dotted line, if any.{cut}",
            curves,
            styles,
        ),
        Plot(
            "profiles",
            "Performance profiles",
            "With 95% intervals.",
            {"Share of runs above a score": partial(_profiles, profiles, styles)} if profiles else {},
            {arm: styles[arm] for arm in profiles},
            (5.5, 3.2),
        ),
        Plot(
            "online_performance",
            "Expected online performance",
            "The best score to expect from deploying this many of the settings, drawn at random, ± its deviation.",
            {name: partial(_budgets, row, searched) for name, row in budgets.items()},
            searched,
        ),
    ]
    return [plot for plot in plots if plot.panels]


def styles_for(names: list[str]) -> dict[str, dict[str, str]]:
    return {
        name: {"color": COLOURS[n % len(COLOURS)], "linestyle": "solid" if n < len(COLOURS) else "dashed"}
        for n, name in enumerate(names)
    }


def _band(axes: Any, x: Any, middle: Any, low: Any, high: Any, style: dict[str, str]) -> None:
    axes.fill_between(x, low, high, color=style["color"], alpha=0.14, linewidth=0)
    axes.plot(x, middle, linewidth=1.3, **style)


def _intervals(key: str, ranked: dict[str, Any], labels: list[str], styles: dict[str, Any], axes: Any) -> None:
    for row, (arm, found) in enumerate(ranked.items()):
        low, high = found[f"{key}_interval"] or (found[key],) * 2
        axes.barh(row, high - low, 0.6, low, color=styles[arm]["color"], alpha=0.7)
        axes.vlines(found[key], row - 0.3, row + 0.3, color="black", linewidth=1.3)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", alpha=0.25)
    axes.spines["left"].set_visible(False)


def _curves(arms: dict[str, list[Trial]], styles: dict[str, Any], axes: Any) -> None:
    """Only the steps that every seed has."""
    for arm, trials in arms.items():
        if steps := trials and sorted(set.intersection(*(set(trial.curve) for trial in trials))):
            scores = np.array([[trial.curve[step] for step in steps] for trial in trials])
            _band(axes, steps, scores.mean(0), scores.min(0), scores.max(0), styles[arm])
    for switch in {trial.switch for trials in arms.values() for trial in trials} - {None}:
        axes.axvline(switch, color="grey", linestyle="dotted", linewidth=0.8)
    units = sorted({trial.axis for trials in arms.values() for trial in trials})
    if units == ["Step"]:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel=" or ".join(units), ylabel="Score")


def _profiles(profiles: dict[str, Any], styles: dict[str, Any], axes: Any) -> None:
    for arm, found in profiles.items():
        _band(axes, found["thresholds"], found["share"], found["low"], found["high"], styles[arm])
    axes.set(xlabel="Score", ylim=(-0.02, 1.02))


def _budgets(row: dict[str, Any], styles: dict[str, Any], axes: Any) -> None:
    for name, found in row.items():
        mean, deviation = np.array(found["mean"]), np.array(found["std"])
        _band(axes, np.arange(len(mean)) + 1, mean, mean - deviation, mean + deviation, styles[name])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(xlabel="Policies deployed", ylabel="Score")


@_styled()
def drawn(plot: Plot, titles: list[str], format: str) -> bytes:
    """Margins are fixed, since fitting them would take most of a report's time. A page has its own legend."""
    (wide, tall), across = plot.size, min(len(titles), ACROSS)
    down, legend = -(-len(titles) // across), plot.legend if format != "svg" else {}
    columns = max(1, int(wide * across / (0.7 + 0.07 * max(map(len, legend), default=0))))
    width, height = wide * across, tall * down + 0.22 * -(-len(legend) // columns) + 0.15 * bool(legend)
    figure = Figure(figsize=(width, height))
    for number, title in enumerate(titles):
        row, column = divmod(number, across)
        box = np.array(
            [column * wide + plot.left, height - (row + 1) * tall + 0.42, wide - plot.left - 0.15, tall - 0.8]
        )
        axes = figure.add_axes(tuple(box / (width, height, width, height)), title=textwrap.fill(title, 38))
        axes.locator_params(nbins=4)
        plot.panels[title](axes)
    if legend:
        lines = [Line2D([], [], **style) for style in legend.values()]  # type: ignore[arg-type]
        figure.legend(lines, [f" {name}" for name in legend], loc="lower center", ncols=columns, frameon=False)
    dates: Any = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    figure.savefig(file := io.BytesIO(), format=format, dpi=130, metadata=dates.get(format))
    return file.getvalue()
