"""Results as text."""

import statistics
from datetime import timedelta
from pathlib import Path
from typing import Any

SOURCES = {"official": "the official file", "generate": "regenerated, not the official file", "file": "a local file"}
MOST_LINES = 50
PARTS = ("observations", "actions", "reward", "episode", "time", "terminated", "truncated", "probability", "mask")
REPORTED = ("aggregates", "score", "published", "unfinished")  # A report's other tables are only on its page.
FIGURES = {
    "last_score": "{:.1f}",
    "best_score": "{:.1f} (picked from the evaluations themselves, so it flatters)",
    "offline_score": "{:.1f} (before the online phase)",
    "training_regret": "{:.2f} (the share of online training episodes that failed)",
    "evaluation_regret": "{:.2f} (the share of the online phase's evaluation episodes that failed)",
}


def text(command: str, result: Any) -> str:
    if command == "list":
        return _columns([list(result[0]), *([_cell(entry[key]) for key in result[0]] for entry in result)])
    if command in ("train", "evaluate"):
        return _columns(_scores(result))
    if command == "ope":
        from ..report import offline

        lines = [*offline.summary(result), f"The page is {result['page']}"]
        return f"{_columns(offline.rows_of(result))}\n\n{_columns([[line] for line in lines])}"
    if command in ("truth", "policy-set"):
        rows = [[_cell(x) for x in row.values()] for row in result["policies"]]
        last = f"Over {result['episodes']:,} episodes in {result['env']}, at discount {result['discount']:g}."
        if command == "policy-set":
            last += f"\nNext: stitchrl ope {result['data']} {result['folder']} --truth {result['truth']}"
        return f"{_columns([['policy', 'value', 'standard error', 'undiscounted'], *rows])}\n\n{last}"
    if command == "sweep":
        return _sweep(result)
    if command == "report":
        from ..report.grouping import renamed
        from ..report.tables import tables_of

        own = [table for table in tables_of(renamed(result, result["labels"])) if table.key in REPORTED]
        parts = (f"{table.title}\n{_columns(table.rows)}\n{_columns([[table.note]])}".strip() for table in own)
        return "\n\n".join([*parts, f"The page is {result['page']}"])
    if "proposal" in result:
        return _proposal(result)
    shown = {
        key: value
        for key, value in result.items()
        if key not in ("problems", "validation_sha256", "columns") and value not in (None, "", [])
    }
    shown |= {f"column for {part}": names for part, names in result.get("columns", {}).items() if part in PARTS}
    rows = [
        [key.replace("_", " ") * (not number), SOURCES[line] if key == "source" else _cell(line)]
        for key, value in shown.items()
        for number, line in enumerate(
            value[:MOST_LINES] if isinstance(value, list) and isinstance(value[0], dict) else [value]
        )
    ]
    if "problems" in result:
        rows += [["error" if p["fatal"] else "warning", p["message"]] for p in result["problems"]] or [
            ["problems", "none"]
        ]
    return _columns(rows)


def _sweep(result: dict[str, Any]) -> str:
    keys = ["algorithm", "dataset", "source", "preset", "settings", "seeds", "state", "score", "error"]
    keys = [key for key in keys if any(run[key] not in (None, "", {}) for run in result["runs"])]
    runs = (run | {"source": SOURCES.get(run["source"])} for run in result["runs"])
    rows = [keys, *([_cell(run[key]) for key in keys] for run in runs)]
    counts = ", ".join(f"{result[state]:,} {state}" for state in ("done", "failed", "queued", "left") if result[state])
    last = f"{counts}, in {result['out']}" + " (the output of each is in logs/)" * bool(result["failed"])
    if seconds := result.get("estimated_seconds"):
        last += f"\nAt this machine's pace, what is left takes roughly {timedelta(seconds=round(seconds))}."
    return f"{_columns(rows)}\n\n{last}"


def _proposal(result: dict[str, Any]) -> str:
    import yaml

    rows = [[column["name"], column["kind"], ", ".join(column["examples"])] for column in result["table_columns"]]
    return (
        f"{result['problems'][0]['message']}\n\n{_columns([['column', 'holds', 'such as'], *rows])}\n\n"
        "This is a guess. Check it, above all that each observation is known before the action, and save it for "
        "--columns:\n\n"
        + yaml.safe_dump(
            result["proposal"], sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
        ).rstrip()
    )


def settings(defaults: dict[str, Any]) -> str:
    rows = [["--" + name.replace("_", "-"), "none" if x is None else _cell(x, " ")] for name, x in defaults.items()]
    other = "For --preset, --seeds, --out and the other flags: stitchrl train --help"
    return f"Settings and their defaults, before any preset:\n\n{_columns(rows)}\n\n{other}"


def _scores(result: dict[str, Any]) -> list[list[str]]:
    rows = []
    if dataset := result["dataset"]:
        rows.append(["data", f"{dataset['name'] or dataset['path']} ({SOURCES[dataset['source']]})"])
    if result["algorithm"]:
        steps = result.get("steps") or min(result["policy_steps"])
        length = f"{steps:,} updates" if dataset else f"{steps:,} steps in the environment"
        length += f", then {online:,} steps online" if (online := result.get("online_steps")) else ""
        rows.append(["algorithm", f"{result['algorithm']}, {result['preset']} preset, {length}"])
    rows += [["why" * (not n), reason] for n, reason in enumerate(result.get("auto", {}).get("reasons", ()))]
    for label, key in (("score", "score"), ("score with the planner", "planned_score")):
        if key in result:
            scores = result[f"{key}s"]
            value = "none" if result[key] is None else f"{result[key]:.1f}"
            if result[key] is not None and len(scores) > 1:
                each = ", ".join(f"{score:.1f}" for score in scores)
                value += f" ± {statistics.pstdev(scores):.1f} over {len(scores)} seeds ({each})"
            rows.append([label, value])
    for key, form in FIGURES.items():
        repeats = key in ("last_score", "best_score") and result.get(key) == result["score"]
        if result.get(key) is not None and not repeats:
            rows.append([key.replace("_", " "), form.format(result[key])])
    if paper := result.get("paper"):
        own = "" if paper["score"] is None else f"{result['algorithm']} {paper['score']:.0f}, "
        best = f"best {paper['best']:.0f} ({paper['best_algorithm']})"
        rows.append(["OGBench's paper", f"{own}{best}; on official data, at full length, with no planner"])
    rows.append(["protocol", result["protocol"]])
    if rate := result.get("updates_per_second"):
        unit = "updates" if dataset and not result["online_steps"] else "steps"
        rows.append(["speed", f"{rate:,.1f} {unit} a second in {result['precision']}"])
    rows += [["video", path] for path in result.get("videos", ())]
    rows += [["replay buffer", path] for path in result.get("replays", ())]
    if result["out"]:
        rows.append(["run", result["out"]])
        if (picture := Path(result["out"]) / "paths.png").exists():
            rows.append(["picture", str(picture)])
    return rows


def _cell(value: Any, separator: str = ", ") -> str:
    if isinstance(value, dict):
        return separator.join(f"{key} {_cell(part)}" for key, part in value.items())
    if isinstance(value, list | tuple):
        return separator.join(map(_cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _columns(rows: list[list[str]]) -> str:
    # A user's text must not steer the terminal.
    rows = [[cell if cell.isprintable() else repr(cell)[1:-1] for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
