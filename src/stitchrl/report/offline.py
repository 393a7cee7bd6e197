"""The table and the page of an off-policy evaluation, with DOPE's plots where the truth is known."""

import json
import math
from collections.abc import Mapping
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..ope import metrics
from . import figures, html
from .page import shown

MOST_DRAWN = 30
TITLES = {"abs_error": "Absolute error", "rank_correlation": "Rank correlation", "regret": "Regret@1"}


def read_truth(given: Any) -> dict[str, Any] | None:
    if given is None or isinstance(given, Mapping):
        truth = given
    else:
        try:
            truth = json.loads(Path(given).expanduser().read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise UserError(f"{given} is not JSON: {error}") from error
    if given is not None and not (isinstance(truth, Mapping) and truth.keys() >= {"policies", "discount"}):
        raise UserError("--truth takes what stitchrl truth or stitchrl policy-set wrote.")
    return dict(truth) if truth else None


def against_truth(result: dict[str, Any], truth: dict[str, Any]) -> dict[str, Any]:
    """Each policy's truth, and each estimator's metrics with their bootstrap."""
    known = {row["name"]: row["value"] for row in truth["policies"]}
    found = {}
    for name in result["policies"][0]["estimates"]:
        values = {row["name"]: row["estimates"][name]["value"] for row in result["policies"]}
        plain, spread = metrics.score(known, values)._asdict(), metrics.bootstrap(known, values)
        found[name] = {key: _defined({"value": plain[key]} | spread[key]) for key in TITLES}
    return {"metrics": found, "policies": [row | {"truth": known[row["name"]]} for row in result["policies"]]}


def _defined(numbers: dict[str, float]) -> dict[str, float | None]:
    return {key: None if math.isnan(x) else x for key, x in numbers.items()}


def cell(figure: Mapping[str, Any]) -> str:
    """A value that has not converged never stands bare."""
    if not figure["converged"]:
        return f"{figure['value']:.3g} (not converged)"
    if figure["interval"] is None:
        return f"{figure['value']:.4g} (no interval)"
    low, high = figure["interval"]
    size = max(high - low, 1e-4 * abs(figure["value"]), 1e-9)
    places = max(0, 1 - math.floor(math.log10(size)))
    return f"{figure['value']:.{places}f} [{low:.{places}f}, {high:.{places}f}]"


def rows_of(result: Mapping[str, Any]) -> list[list[str]]:
    """The header, the logs, and the policies by rank."""
    logged, first = result["logged"], result["policies"][0]
    others = [name for name in first["estimates"] if name != result["estimator"]]
    columns: dict[str, Any] = {"policy": lambda row: row["name"], "verdict": lambda row: row["verdict"], "value": cell}
    columns["gain over the logs"] = lambda row: cell(row["gain"])
    columns |= {"over the baseline": lambda row: cell(row["over_baseline"])} if result["baseline"] else {}
    columns |= {f"cost: {name}": lambda row, name=name: cell(row["costs"][name]) for name in logged["costs"]}
    columns |= {name: lambda row, name=name: cell(row["estimates"][name]) for name in others}
    columns |= {"truth": lambda row: f"{row['truth']:.4g}"} if "truth" in first else {}
    columns["covered"] = lambda row: f"{row['coverage']:.0%}"
    own = [form(logged) if key == "value" or key.startswith("cost: ") else "" for key, form in columns.items()]
    return [
        list(columns),
        ["(the logs)", *own[1:]],
        *([form(row) for form in columns.values()] for row in result["policies"]),
    ]


def summary(result: Mapping[str, Any]) -> list[str]:
    counts, data = result["episodes"], result["dataset"]
    order = f"Ranked on {counts['select']:,} episodes, and judged on {counts['judge']:,} others."
    order = order if counts["select"] else f"Judged on {counts['judge']:,} episodes."
    because = f", because {'; '.join(result['reasons'])}" if result["reasons"] else ""
    lines = [
        f"{result['best']}: {result['verdict']}{because}.",
        f"Values are sums over {result['horizon']:,} steps at discount {result['discount']:g}, by "
        f"{result['estimator']}, with 95% intervals. {order}",
    ]
    lines += ["The data is regenerated, not the official file."] * (data["source"] == "generate")
    if overlapping := [row["name"] for row in result["policies"] if row["overlap"]]:
        lines.append(
            f"{len(overlapping)} of the policies were trained on episodes that judge them. Train with --holdout."
        )
    for name, own in result.get("metrics", {}).items():
        values = {TITLES[key].lower(): own[key]["value"] for key in TITLES}
        parts = (f"{key} undefined" if x is None else f"{key} {x:.2f}" for key, x in values.items())
        lines.append(f"{name}: {', '.join(parts)}")
    return lines


def page(result: Mapping[str, Any]) -> str:
    table, policies = rows_of(result), result["policies"]
    body = "".join(f"<p>{escape(line)}</p>" for line in summary(result)) + html.table(table[0], table[1:], 2)
    body += "".join(f"<h2>{plot.title}</h2>{shown(plot)}" for plot in _plots(result))
    sizes = ["" if row["effective_sample_size"] is None else f"{row['effective_sample_size']:,.1f}" for row in policies]
    reasons = [[row["name"], "; ".join(row["reasons"]), size] for row, size in zip(policies, sizes, strict=True)]
    if reasons := [row for row in reasons if any(row[1:])]:
        body += "<h2>Doubts</h2>" + html.table(["policy", "why it can't tell", "effective episodes"], reasons, 2)
    return html.page(
        f"Off-policy evaluation on {result['dataset']['name'] or Path(result['dataset']['path']).name or 'arrays'}",
        body,
    )


def _plots(result: Mapping[str, Any]) -> list[figures.Plot]:
    rows, styles = result["policies"][:MOST_DRAWN], figures.styles_for(list(result["policies"][0]["estimates"]))
    labels = [row["name"] if len(row["name"]) <= 32 else f"…{row['name'][-31:]}" for row in rows]
    panels = {"Value": partial(_values, rows, labels, result["logged"], styles, result["estimator"])}
    for name, logged in result["logged"]["costs"].items():
        own = [{"estimates": {result["estimator"]: row["costs"][name]}} for row in rows]
        panels[f"Cost: {name}"] = partial(_values, own, labels, logged, styles, result["estimator"])
    left, note = 0.3 + 0.075 * max(map(len, labels)), "The grey band is the logs' own. A hollow mark has not converged."
    note += " A cross is the truth." * ("metrics" in result)
    note += f" The first {MOST_DRAWN} are shown." * (len(rows) < len(result["policies"]))
    plots = [figures.Plot("values", "Values", note, panels, styles, (left + 4, 1 + 0.25 * len(rows)), left)]
    if found := result.get("metrics"):
        bars = {title: partial(_bars, key, found, styles) for key, title in TITLES.items()}
        note = "The mean and the deviation over resampled policies."
        plots.append(figures.Plot("metrics", "DOPE's metrics", note, bars, {}, (3.2, 1 + 0.3 * len(found)), 0.7))
        scatter = {name: partial(_scatter, result["policies"], name, style) for name, style in styles.items()}
        plots.append(figures.Plot("scatter", "Estimates against the truth", "", scatter, {}, (3.2, 2.8), 0.7))
    return plots


def _values(rows: list[Any], labels: list[str], logged: Any, styles: dict[str, Any], main: str, axes: Any) -> None:
    axes.axvspan(*logged["interval"] or [logged["value"]] * 2, color="grey", alpha=0.2, linewidth=0)
    axes.axvline(logged["value"], color="grey", linewidth=0.8)
    for place, row in enumerate(rows):
        for name, figure in row["estimates"].items():
            colour = styles[name]["color"]
            fill = colour if figure["converged"] else "white"
            axes.plot(figure["value"], place, "o", color=colour, mfc=fill, markersize=6 if name == main else 3.5)
            if name == main and figure["interval"]:
                axes.hlines(place, *figure["interval"], color=colour, linewidth=1.3, zorder=1)
        if "truth" in row:
            axes.plot(row["truth"], place, "x", color="black")
    axes.set_yticks(range(len(rows)), labels)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="Discounted sum")


def _bars(key: str, found: dict[str, Any], styles: dict[str, Any], axes: Any) -> None:
    for place, (name, own) in enumerate(found.items()):
        axes.barh(place, own[key]["mean"] or 0, 0.6, xerr=own[key]["std"] or 0, color=styles[name]["color"])
    axes.set_yticks(range(len(found)), list(found))
    axes.invert_yaxis()


def _scatter(rows: list[Any], name: str, style: dict[str, str], axes: Any) -> None:
    truths = [row["truth"] for row in rows]
    axes.plot(*[[min(truths), max(truths)]] * 2, color="grey", linewidth=0.8)
    axes.plot(truths, [row["estimates"][name]["value"] for row in rows], "o", color=style["color"], markersize=4)
    axes.set(xlabel="Truth", ylabel="Estimate")
