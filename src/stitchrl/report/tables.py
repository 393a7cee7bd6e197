"""A summary's tables, and their forms in Markdown, LaTeX and CSV. Names stay text in each."""

import csv
import io
import re
from typing import Any, NamedTuple

from ..data.tables.write import FORMULA
from .statistics import AGGREGATES

KINDS = {
    "score": "Scores",
    "last": "Last evaluation",
    "best": "Best evaluation (picked from the evaluations themselves, so it flatters)",
    "offline": "Before fine-tuning",
    "regret": "Fine-tuning regret (the share of online episodes that failed)",
}
LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
}
LATEX |= {x: "{" + x + "}" for x in "[]*"} | {x: f"\\{x}" for x in "#$%&_{}"}


class Table(NamedTuple):
    key: str
    title: str
    rows: list[list[str]]  # The first is the header.
    note: str = ""
    names: int = 1  # Columns of text, before those of numbers.


def tables_of(summary: dict[str, Any]) -> list[Table]:
    cells = [cell for row in summary["scores"].values() for cell in row.values()]
    kinds = [kind for kind in KINDS if kind == "score" or any(kind in cell for cell in cells)]
    kinds = [kind for kind in kinds if kind != "last" or any(x.get(kind, x["score"]) != x["score"] for x in cells)]
    found = [_aggregates(summary), *(_scores(summary, kind) for kind in kinds), _improvement(summary), _papers(summary)]
    header = ["algorithm", "dataset", "seed", "run", "state"]
    rows = [[str(trial[key]) for key in header] for trial in summary["unfinished"]]
    found.append(Table("unfinished", "Runs that are left out", [[x.title() for x in header], *rows], names=len(header)))
    return [table for table in found if len(table.rows) > 1]


def _with_interval(value: float, ends: list[float] | None, digits: int = 1) -> str:
    return f"{value:z.{digits}f}" + (f" [{ends[0]:z.{digits}f}, {ends[1]:z.{digits}f}]" if ends else "")


def _aggregates(summary: dict[str, Any]) -> Table:
    rows = [
        [arm, *("incomplete" if x[key] is None else _with_interval(x[key], x[f"{key}_interval"]) for key in AGGREGATES)]
        for arm, x in sorted(
            summary["aggregates"].items(), key=lambda pair: (pair[1]["iqm"] is None, -(pair[1]["iqm"] or 0))
        )
    ]
    counted = summary["aggregated_over"]
    note = f"Over {len(counted)} dataset{'s' * (len(counted) != 1)}"
    note += ", with 95% stratified bootstrap intervals where each has two seeds or more."
    if left := [name for name in summary["datasets"] if name not in counted]:
        note += f" Left out, for a raw return or no score: {', '.join(left)}."
    if set(summary["raw_returns"]) & set(counted):
        note += " These are raw returns, so the optimality gap to 100 means little."
    if any("incomplete" in row[1:] for row in rows):
        note += " An incomplete algorithm lacks a dataset."
    return Table("aggregates", "Aggregates", [["Algorithm", *AGGREGATES.values()], *rows], note)


def _scores(summary: dict[str, Any], kind: str) -> Table:
    arms, digits = summary["algorithms"], 2 if kind == "regret" else 1
    pending = {(trial["algorithm"], trial["dataset"]) for trial in summary["unfinished"]}

    def text(arm: str, dataset: str) -> str:
        if (cell := summary["scores"][arm].get(dataset)) is None:
            return "no score" if (arm, dataset) in pending else "missing"
        if kind not in cell:
            return ""
        spread = f" ± {cell[f'{kind}_std']:.{digits}f}" * (len(cell["seeds"]) > 1)
        return f"{cell[kind]:z.{digits}f}{spread} ({len(cell['seeds'])})" + "*" * ((arm, dataset) in pending)

    rows = [["Dataset", *arms], *([name, *(text(arm, name) for arm in arms)] for name in summary["datasets"])]
    if len(arms) > max(8, len(rows)):
        rows = [["Algorithm", *summary["datasets"]], *map(list, list(zip(*rows, strict=True))[1:])]
    note = "Mean ± deviation (seeds)." + " A * marks a cell with more runs that are left out." * bool(pending)
    if kind == "score":
        protocols = (
            cell["protocol"].rpartition("; ")[2] for row in summary["scores"].values() for cell in row.values()
        )
        kinds = sorted({protocol or "the last in the table" for protocol in protocols})
        note += f" A score is by its run's protocol: {'; '.join(kinds)}." * bool(kinds)
    return Table(kind, KINDS[kind], rows, note)


def _improvement(summary: dict[str, Any]) -> Table:
    chances, ends = summary["probability_of_improvement"], summary["probability_of_improvement_intervals"]
    repeated = all(summary["aggregates"][arm]["iqm_interval"] for arm in chances)
    rows = [
        [x, *("" if x == y else _with_interval(chances[x][y], ends[x][y] if repeated else None, 2) for y in chances)]
        for x in chances
        if len(chances) > 1
    ]
    note = "The chance that a run of the row's algorithm beats one of the column's, on a random dataset."
    return Table("improvement", "Probability of improvement", [["Algorithm", *chances], *rows], note)


def _papers(summary: dict[str, Any]) -> Table:
    rows = [["Dataset", "Algorithm", "Paper", "What differs", "Yours", "Published"]]
    for found in sorted(summary["published"], key=lambda found: summary["datasets"].index(found["dataset"])):
        own, differs = summary["scores"][found["algorithm"]][found["dataset"]]["score"], ", ".join(found["differs"])
        numbers = f"{own:.1f}", f"{found['score']:.1f}"
        rows.append([found["dataset"], found["algorithm"], found["paper"], differs or "nothing", *numbers])
    credits = dict.fromkeys(f"{found['paper'].split()[0]}: {found['credit']}." for found in summary["published"])
    return Table("published", "Beside published scores", rows, " ".join(credits), names=4)


def markdown(tables: list[Table]) -> str:
    def text(cell: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", " ".join(cell.split()))

    parts = []
    for table in tables:
        header, *rows = (f"| {' | '.join(map(text, row))} |\n" for row in table.rows)
        rule = "|" + "---|" * table.names + "--:|" * (len(table.rows[0]) - table.names)
        parts.append(
            f"## {table.title}\n\n{header}{rule}\n{''.join(rows)}" + f"\n{text(table.note)}\n" * bool(table.note)
        )
    return "\n".join(parts)


def latex(tables: list[Table]) -> str:
    def text(cell: str) -> str:
        return "".join(LATEX.get(letter, letter) for letter in " ".join(cell.split()))

    parts = ["% Needs \\usepackage{booktabs}."]
    for table in tables:
        header, *rows = (" & ".join(map(text, row)) + r" \\" for row in table.rows)
        columns = "l" * table.names + "r" * (len(table.rows[0]) - table.names)
        parts += [r"\begin{table}\centering", rf"\caption{{{text(f'{table.title}. {table.note}')}}}"]
        parts += [rf"\begin{{tabular}}{{{columns}}}\toprule", header, r"\midrule", *rows]
        parts.append("\\bottomrule\\end{tabular}\\end{table}\n")
    return "\n".join(parts)


def csv_files(summary: dict[str, Any]) -> dict[str, str]:
    """The numbers in full, by file name."""
    cells = [
        {"algorithm": arm, "dataset": name} | cell | {"seeds": len(cell["seeds"])}
        for arm, row in summary["scores"].items()
        for name, cell in row.items()
    ]
    aggregates = [
        {"algorithm": arm, "aggregate": key, "value": x[key]}
        | dict(zip(("low", "high"), x.get(f"{key}_interval") or (), strict=False))
        for arm, x in summary["aggregates"].items()
        for key in AGGREGATES
    ]
    columns = ["algorithm", "dataset", "seeds", *(kind + end for kind in KINDS for end in ("", "_std"))]
    return {
        "scores.csv": _csv(columns, cells + summary["missing"]),
        "aggregates.csv": _csv(["algorithm", "aggregate", "value", "low", "high"], aggregates),
    }


def _csv(columns: list[str], rows: list[dict[str, Any]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    lines: list[list[Any]] = [columns, *([row.get(key) for key in columns] for row in rows)]
    for row in lines:
        writer.writerow(f"'{x}" if isinstance(x, str) and re.match(FORMULA, x) else x for x in row)
    return text.getvalue()
