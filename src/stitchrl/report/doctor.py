"""A page about a dataset. It is one file, with its plots inside."""

import base64
import html
import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from .. import files
from ..data.doctor import Doctor

BLUE, ORANGE, MOST_PANELS, ACROSS = "#0072b2", "#e69f00", 24, 4
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
h1 { font-size: 1.4rem; overflow-wrap: anywhere } h2 { font-size: 1.1rem; margin-top: 2rem } img { max-width: 100% }
th { text-align: left; padding-right: 2rem; font-weight: 500; vertical-align: top; white-space: nowrap }
.error { color: #b00020 }"""


def write_page(path: Path, doctor: Doctor, facts: list[list[str]], problems: list[dict[str, Any]]) -> None:
    data, rows, escape = doctor.dataset, doctor.rows, html.escape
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
    table = "".join(f"<tr><th>{escape(name)}</th><td>{escape(value)}</td></tr>" for name, value in facts)
    title = escape(Path(data.label).name)
    page = (
        f"<!doctype html><html lang=en><meta charset=utf-8><title>{title}</title><style>{STYLE}</style><h1>{title}</h1>"
    )
    page += f"<table>{table}</table><h2>Problems</h2>" + (f"<ul>{found}</ul>" if found else "<p>None was found.</p>")
    files.write(
        path, page + "".join(f"<h2>{heading}</h2>{body}" for heading, body in sections.items() if body) + "</html>"
    )


@rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9})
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
    figure.savefig(picture := io.BytesIO(), format="png", dpi=110)
    more = f"<p>The first {MOST_PANELS} of {len(columns):,}.</p>" * (len(columns) > MOST_PANELS)
    described = html.escape(", ".join(name for name, _ in shown))
    return f'<img alt="{described}" src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">{more}'
