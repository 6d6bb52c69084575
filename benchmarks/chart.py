"""A run's medians as horizontal bars in SVG, with a panel for each workload."""

from xml.sax.saxutils import escape

from .contestants import CONTESTANTS
from .report import Lead, Report
from .workloads import WORKLOADS

_COLUMNS, _MARGIN = 2, 20
_PANEL_WIDTH, _LABEL_WIDTH, _LONGEST_BAR = 450, 185, 180
_HEADING_HEIGHT, _ROW_HEIGHT, _BAR_HEIGHT, _FOOT_HEIGHT = 46, 21, 14, 22
# It has a background of its own, since a page's theme need not be the one that the browser prefers.
_STYLE = """
text { font: 12px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 14px; font-weight: 600 } .strong { font-weight: 600 }
.note { font-size: 11px; fill: #59636e }
.page { fill: #ffffff; stroke: #d1d9e0 } .ours { fill: #0969da } .peer { fill: #afb8c1 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .note { fill: #9198a1 }
  .page { fill: #0d1117; stroke: #3d444d } .ours { fill: #4493f8 } .peer { fill: #656c76 }
}
"""
_DATA_NOTES = {
    "reencoded": ", on re-encoded JPEGs",
    "large": ", on 12 MP; DataLoaders use draft too",
    "web": ", on 10% progressive JPEG, 5% PNG",
    "pixels": ", on raw pixels",
}


def _text(x: float, y: float, words: str, style: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" class="{style}" text-anchor="{anchor}">{escape(words)}</text>'


def _rates(report: Report) -> list[tuple[float, str]]:
    standing = [(result.median_rate, name) for name, result in report.results.items() if result.stands]
    return sorted(standing, reverse=True)


def _times(lead: Lead) -> str:
    return f"{lead.ratio:.{1 if lead.ratio >= 1 else 2}f}×"


def _title(report: Report) -> str:
    overall, loaders = report.lead(), report.lead(data_loaders_only=True)
    if not overall:
        return report.contest.workload
    title = f"{report.contest.workload}: {_times(overall)} the fastest peer"
    return f"{title}, {_times(loaders)} any DataLoader" if loaders and loaders != overall else title


def _panel(report: Report, left: int, top: int) -> list[str]:
    workload = WORKLOADS[report.contest.workload]
    shapes = [
        _text(left, top + 14, _title(report), "title"),
        _text(left, top + 31, workload.description + _DATA_NOTES.get(workload.data, ""), "note"),
    ]
    rates, start = _rates(report), left + _LABEL_WIDTH
    for row, (rate, name) in enumerate(rates):
        who, y = CONTESTANTS[name], top + _HEADING_HEIGHT + row * _ROW_HEIGHT
        length = _LONGEST_BAR * rate / rates[0][0]
        bar, words = ("peer", "plain") if who.is_peer else ("ours", "strong")
        shapes += [
            _text(start - 8, y + 11, who.title, "plain", "end"),
            f'<rect x="{start}" y="{y}" width="{length:.1f}" height="{_BAR_HEIGHT}" rx="2" class="{bar}"/>',
            _text(start + length + 6, y + 11, f"{rate:,.0f}", words),
        ]
    absent = [(name, result) for name, result in report.results.items() if not result.stands]
    for row, (name, result) in enumerate(absent, len(rates)):
        y = top + _HEADING_HEIGHT + row * _ROW_HEIGHT + 11
        shapes += [
            _text(start - 8, y, CONTESTANTS[name].title, "plain", "end"),
            _text(start, y, "not installed" if result.missing else "failed", "note"),
        ]
    return shapes


def as_svg(reports: list[Report], hardware: str) -> str:
    shapes, top = [], _MARGIN
    for first in range(0, len(reports), _COLUMNS):
        abreast = reports[first : first + _COLUMNS]
        for column, report in enumerate(abreast):
            shapes += _panel(report, _MARGIN + column * _PANEL_WIDTH, top)
        top += _HEADING_HEIGHT + _ROW_HEIGHT * max(len(report.results) for report in abreast) + _MARGIN
    shapes += [
        _text(_MARGIN, top, "Median images a second. Each panel has its own scale.", "note"),
        _text(_MARGIN, top + 15, f"{hardware}.", "note"),
    ]
    width, height = 2 * _MARGIN + _PANEL_WIDTH * min(_COLUMNS, len(reports)), top + _FOOT_HEIGHT + 10
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img">',
            "<title>Images a second for feedline and its peers</title>",
            f"<style>{_STYLE}</style>",
            f'<rect x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="6" class="page"/>',
            *shapes,
            "</svg>\n",
        ]
    )
