"""Figures as Markdown tables and as a chart."""

import math
from html import escape
from statistics import median, quantiles

from measure import Figures
from systems import PEERS

# By system.
Results = dict[str, Figures]

# The figure of Firn's that each floor stands under.
COUNTERPARTS = [
    ("commit one row", "fdatasync into a prefilled file"),
    ("commit one row", "SQLite, one durable row"),
    ("merge 100 rows", "fdatasync into a prefilled file"),
    ("load", "Parquet with zstd, write"),
    ("load", "one copy of the table in memory"),
    ("scan", "one copy of the table in memory"),
    ("size, MB", "Parquet with zstd, MB"),
    ("size when favouring size, MB", "Parquet with zstd, MB"),
]


def rounded(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def cell(label: str, samples: list[float] | None) -> str:
    """The median, and half the distance between the quartiles as a share of it."""
    if not samples:
        return ""
    middle = median(samples)
    if label.endswith("MB"):
        return rounded(middle)
    if len(samples) == 1:
        return rounded(middle * 1e3)
    lower, _, upper = quantiles(samples, method="inclusive")
    return f"{rounded(middle * 1e3)} ±{(upper - lower) / 2 / middle:.0%}"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(
        f"| {' | '.join(cells)} |\n" for cells in [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    )


def lead(results: Results, label: str) -> float | None:
    """The best peer's figure over Firn's."""
    peers = [median(results[peer][label]) for peer in PEERS if label in results.get(peer, {})]
    own = results.get("Firn", {}).get(label)
    return min(peers) / median(own) if peers and own and median(own) > 0 else None


def verdict(ratio: float | None) -> str:
    return "" if ratio is None else f"{rounded(ratio)}×" + (", **a peer wins**" if ratio < 1 else "")


def comparison(results: Results) -> str:
    systems = [system for system in results if system != "floors"]
    rows = []
    for label in dict.fromkeys(label for system in systems for label in results[system]):
        cells = [cell(label, results[system].get(label)) for system in systems]
        rows.append([label, *cells, verdict(lead(results, label))])
    return table(["ms, or MB", *systems, "best peer / Firn"], rows)


def floors(results: Results) -> str:
    own, bare = results["Firn"], results["floors"]
    rows = [
        [label, floor, cell(floor, bare[floor]), f"{median(own[label]) / median(bare[floor]):.2f}×"]
        for label, floor in COUNTERPARTS
    ]
    return table(["Firn's", "beside", "its ms, or MB", "Firn / that"], rows)


def file_reads(results: Results) -> str:
    theirs, own = results["Vortex"], results["Firn"]
    rows = [
        [
            label,
            cell(label, theirs[label]),
            cell(label, own[label]),
            verdict(median(theirs[label]) / median(own[label])),
        ]
        for label in own
    ]
    return table(["ms, or MB", "Vortex", "Firn", "Vortex / Firn"], rows)


def chart(results: Results, title: str) -> str:
    """An SVG of Firn's lead in each timed workload, on a logarithmic scale. A loss points left."""
    timed = (label for label in results["Firn"] if not label.endswith("MB"))
    leads = [(label, ratio) for label in timed if (ratio := lead(results, label))]
    even, decade, top, pitch = 290, 130, 44, 22
    bottom = top + pitch * len(leads)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {bottom + 30}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="380" y="24" text-anchor="middle" font-size="15">{escape(title)}</text>',
    ]
    for power in range(4):
        x = even + decade * power
        parts.append(f'<path d="M{x} {top - 4}V{bottom + 2}" stroke="{"#ddd" if power else "#444"}"/>')
        parts.append(
            f'<text x="{x}" y="{bottom + 18}" text-anchor="middle" fill="#555">{10**power:,}×</text>'
        )
    for row, (label, ratio) in enumerate(leads):
        y, length = top + pitch * row, decade * math.log10(ratio)
        colour = "#2b6cb0" if ratio >= 1 else "#c05621"
        parts += [
            f'<text x="10" y="{y + 13}">{escape(label)}</text>',
            f'<rect x="{even + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="16" fill="{colour}"/>',
            f'<text x="{even + max(length, 0) + 6:.0f}" y="{y + 13}">{rounded(ratio)}×</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
