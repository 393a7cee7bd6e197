"""The files of a report."""

from html import escape
from typing import Any

from . import figures, html, tables
from .grouping import Cells

PAGE, MAX_VIDEO_BYTES = "report.html", 50_000_000
ORDER = (
    "aggregates",
    "unfinished",
    *tables.KINDS,
    "published",
    "curves",
    "profiles",
    "improvement",
    "online_performance",
)


def contents(summary: dict[str, Any], cells: Cells) -> dict[str, str | bytes]:
    """By file name."""
    own, sections = tables.tables_of(summary), dict.fromkeys(ORDER, "")
    found: dict[str, str | bytes] = {"tables.md": tables.markdown(own), "tables.tex": tables.latex(own)}
    for table in own:
        body = html.table(table.rows[0], table.rows[1:], table.names)
        sections[table.key] = f"<h2>{table.title}</h2>{body}<p class=note>{escape(table.note)}</p>"
    for plot in figures.plots_of(summary, cells):
        found[f"{plot.key}.pdf"] = figures.drawn(plot, list(plot.panels), "pdf")
        sections[plot.key] = (sections[plot.key] or f"<h2>{plot.title}</h2>") + shown(plot)
    page = html.page("Results", "".join(sections.values()) + _videos(cells))
    return found | tables.csv_files(summary) | {PAGE: page}


def shown(plot: figures.Plot) -> str:
    keys = (
        f'<span class=key><i style="border-top: 3px {style["linestyle"]} {style["color"]}"></i>{escape(name)}</span>'
        for name, style in plot.legend.items()
    )
    pictures = (html.image(figures.drawn(plot, [title], "svg"), title, "svg+xml") for title in plot.panels)
    return f"<p>{''.join(keys)}</p>{''.join(pictures)}<p class=note>{plot.note}</p>"


def _videos(cells: Cells) -> str:
    films = [
        (f"{arm} on {name}", file)
        for arm, row in cells.items()
        for name, own in row.items()
        for t in own
        for file in t.videos
    ]
    shown, room = [], MAX_VIDEO_BYTES
    for caption, file in films:
        if (room := room - file.stat().st_size) >= 0:
            video = html.video(file.read_bytes())
            shown.append(f"<figure>{video}<figcaption>{escape(f'{caption}: {file.stem}')}</figcaption></figure>")
    more = f"<p class=note>{len(films) - len(shown)} more would not fit in the page.</p>" * (len(shown) < len(films))
    return f"<h2>Videos</h2>{''.join(shown)}{more}" if films else ""
