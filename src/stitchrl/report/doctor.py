"""A page about a dataset. It is one file, with its plots inside."""

from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from .. import files
from ..data.doctor import Doctor
from . import html
from .figures import COLOURS, STYLE, png

(BLUE, ORANGE), MOST_PANELS, ACROSS = COLOURS[:2], 24, 4


def write_page(path: Path, doctor: Doctor, facts: list[list[str]], problems: list[dict[str, Any]]) -> None:
    data, rows = doctor.dataset, doctor.rows
    totals = {"Steps in an episode": data.lengths}
    if data.rewards is not None:
        totals |= {"Return": data.returns, "Reward": data.rewards[rows]}  # type: ignore[dict-item]
    longest = slice(*(bounds[data.lengths.argmax()] for bounds in (data.starts, data.starts + data.lengths)))
    course = dict(zip(doctor.action_names[:4], doctor.actions[longest].T, strict=False))
    course |= dict(zip(doctor.names[:8], doctor.vectors(longest).T, strict=False))
    labels = {field.name: field.labels for field in doctor.schema.actions} if doctor.schema else {}
    sections = {
        "Episodes": _panels(totals),
        "Actions": _panels(dict(zip(doctor.action_names, doctor.actions[rows].T, strict=True)), labels=labels),
        "Observations": _panels(dict(zip(doctor.names, doctor.sample.T, strict=True))),
        "The longest episode, step by step": _panels(course, lines=True) if data.lengths.max() > 1 else "",
    }
    found = "".join(f"<li class={'error' if p['fatal'] else 'warning'}>{escape(p['message'])}</li>" for p in problems)
    body = html.table([], facts, 2) + "<h2>Problems</h2>" + (f"<ul>{found}</ul>" if found else "<p>None was found.</p>")
    body += "".join(f"<h2>{heading}</h2>{plots}" for heading, plots in sections.items() if plots)
    files.write(path, html.page(Path(data.label).name, body))


@rc_context(STYLE)
def _panels(columns: dict[str, np.ndarray], lines: bool = False, labels: dict[str, Any] | None = None) -> str:
    if not (shown := list(columns.items())[:MOST_PANELS]):
        return ""
    down = -(-len(shown) // ACROSS)
    figure = Figure(figsize=(11, 1.9 * down), layout="constrained")
    for number, (name, values) in enumerate(shown, 1):
        axes = figure.add_subplot(down, ACROSS, number, title=name[:40])
        if lines:
            axes.plot(values, color=ORANGE, linewidth=0.8)
        elif len((counted := np.unique(values, return_counts=True))[0]) <= 12:
            own = (labels or {}).get(name)
            names = own if own and len(own) == len(counted[0]) else [f"{x:.4g}" for x in counted[0]]
            axes.bar(range(len(names)), counted[1], color=BLUE, tick_label=[str(x)[:12] for x in names])
        else:
            axes.hist(values.astype(float), 40, color=BLUE)
    more = f"<p>The first {MOST_PANELS} of {len(columns):,}.</p>" * (len(columns) > MOST_PANELS)
    return html.image(png(figure), ", ".join(name for name, _ in shown)) + more
