"""Draws a run's results as SVG: a panel of bars for each workload, each to its own scale."""

from __future__ import annotations

from xml.sax.saxutils import escape

import results

PANEL, NAMES, FIGURES, ROW, MARGIN, HEADING = 470, 125, 110, 22, 16, 66
STOKER, PEER, REENCODED = "#d9480f", "#4a6785", "#9aa5b1"
STYLE = """
text { font-family: sans-serif; font-size: 12px; fill: #1f2933 }
.title { font-weight: bold; font-size: 14px }
.note { fill: #616e7c }
"""


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, height: float, colour: str, opacity: float = 1) -> str:
    box = f'x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height}"'
    return f'<rect {box} fill="{colour}" opacity="{opacity}"/>'


def panel(workload: dict, left: int, top: int) -> tuple[list[str], int]:
    """Its shapes, and where it ends."""
    ranked = results.rows(workload)
    longest = max((max(row.first, row.later) for row in ranked), default=1)
    scale, axis = (PANEL - NAMES - FIGURES) / longest, left + NAMES
    shapes = [text(left, top + 14, workload["title"], 'class="title"')]
    y = top + 26
    for row in ranked:
        colour = STOKER if row.stoker else REENCODED if row.reencodes else PEER
        end = axis + max(row.first, row.later) * scale + 6
        shapes += [
            text(axis - 8, y + 12, row.name + "*" * row.reencodes, 'text-anchor="end"'),
            bar(axis, y, row.later * scale, 12, colour),
            bar(axis, y + 13, row.first * scale, 4, colour, 0.55),
            text(end, y + 12, f"{row.later:,.0f} ({row.first:,.0f})"),
        ]
        y += ROW
    for name, result in workload["contenders"].items():
        if "failed" in result:
            shapes += [
                text(axis - 8, y + 12, name, 'text-anchor="end"'),
                text(axis, y + 12, "failed", 'class="note"'),
            ]
            y += ROW
    return shapes, y + MARGIN


def draw(run: dict) -> str:
    machine, raced = run["machine"], list(run["workloads"].values())
    ends = [HEADING + MARGIN] * min(2, max(1, len(raced)))  # of each column
    notes = ["Thick bars: later epochs. Thin bars, and in brackets: the first."]
    if any(row.reencodes for workload in raced for row in results.rows(workload)):
        notes.append("* From a re-encoded, smaller or decoded copy that is made beforehand.")
    shapes = [
        text(MARGIN, 24, "Images per second", 'class="title"'),
        text(MARGIN + 160, 24, f"{machine['cpu']}, {machine['cores']} cores", 'class="note"'),
        *(text(MARGIN, 44 + 16 * n, note, 'class="note"') for n, note in enumerate(notes)),
    ]
    for workload in raced:
        column = ends.index(min(ends))
        drawn, ends[column] = panel(workload, MARGIN + column * PANEL, ends[column])
        shapes += drawn
    width, height = 2 * MARGIN + len(ends) * PANEL, max(ends)
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    head = [f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', f"<style>{STYLE}</style>"]
    return "\n".join([*head, bar(0, 0, width, height, "#fff"), *shapes, "</svg>\n"])
