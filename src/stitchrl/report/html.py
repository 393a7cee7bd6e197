"""What every page shares. A page is one file that runs no script and asks for nothing else."""

import base64
from html import escape

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 84rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
h1 { font-size: 1.4rem } h2 { font-size: 1.1rem; margin-top: 2.2rem } h1, p, li, figcaption { overflow-wrap: anywhere }
img, video { max-width: 100% } figure { display: inline-block; margin: 0 1rem 1rem 0; max-width: 20rem }
.table { overflow-x: auto; max-height: 40rem } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem; text-align: left; border-bottom: 1px solid #ddd } th { font-weight: 600 }
thead th { position: sticky; top: 0; background: white; vertical-align: bottom }
tbody td:first-child { min-width: 11rem }
.number { text-align: right } td.number { white-space: nowrap } .note { color: #555 } .error { color: #b00020 }
.key { display: inline-block; margin-right: 1.2rem }
.key i { display: inline-block; width: 1.4rem; margin: .25rem .3rem }
"""
POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"


def page(title: str, body: str) -> str:
    return (
        f'<!doctype html><html lang=en><meta charset=utf-8><meta http-equiv=Content-Security-Policy content="{POLICY}">'
        f'<meta name=viewport content="width=device-width, initial-scale=1"><title>{escape(title)}</title>'
        f"<style>{STYLE}</style><h1>{escape(title)}</h1>{body}</html>"
    )


def image(content: bytes, description: str, kind: str = "png") -> str:
    return f'<img alt="{escape(description)}" src="{_embedded(content, "image/" + kind)}">'


def video(content: bytes) -> str:
    return f'<video controls loop muted src="{_embedded(content, "video/mp4")}"></video>'


def _embedded(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def table(header: list[str], rows: list[list[str]], names: int) -> str:
    """The columns after the first `names` hold numbers."""

    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(
            f"<{tag}{' class=number' * (k >= names)}>{escape(x)}</{tag}>" for k, x in enumerate(cells)
        )

    head = f"<thead>{line('th', header)}</thead>" * bool(header)
    return f"<div class=table><table>{head}<tbody>{''.join(line('td', row) for row in rows)}</tbody></table></div>"
