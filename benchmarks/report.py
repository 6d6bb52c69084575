"""A run's figures, as Markdown or as JSON."""

import json
from dataclasses import asdict, dataclass
from statistics import median

from .contestants import CONTESTANTS
from .runner import Contest, Result
from .seek_index import IndexCost
from .workloads import WORKLOADS

_COLUMNS = ["Contestant", "Settings", "Median images/s", "Min to max", "CPU s a round", "CPU ms an image"]


@dataclass(frozen=True)
class Report:
    contest: Contest
    photos: int
    mean_photo_bytes: float
    results: dict[str, Result]
    seek_index: IndexCost
    hardware: str
    versions: dict[str, str]


def _lead(results: dict[str, Result]) -> tuple[str, float] | None:
    """The fastest peer, and feedline's median as a multiple of that peer's."""
    rates = {name: result.median_rate for name, result in results.items() if result.stands}
    ours = rates.pop("feedline", None)
    rates.pop("feedline-lmdb", None)
    if ours is None or not rates:
        return None
    fastest = max(rates, key=rates.__getitem__)
    return fastest, ours / rates[fastest]


def _table(header: list[str], rows: list[list[str]]) -> str:
    padded = [row + [""] * (len(header) - len(row)) for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in [header, *padded]]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


def _figures(result: Result) -> list[str]:
    if not result.stands:
        return [f"not installed: {', '.join(result.missing)}" if result.missing else "failed"]
    rates = [timing.images_per_second for timing in result.rounds]
    return [
        f"{result.settings.workers} workers, {result.settings.storage}",
        f"{result.median_rate:,.0f}",
        f"{min(rates):,.0f} to {max(rates):,.0f}",
        f"{median(timing.cpu_seconds for timing in result.rounds):.1f}",
        f"{median(1000 * timing.cpu_seconds / timing.images for timing in result.rounds):.2f}",
    ]


def _summary(report: Report) -> str:
    contest, workload = report.contest, WORKLOADS[report.contest.workload]
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    return (
        f"- Work: {workload.description}, {workload.dtype}, shuffled batches of {workload.batch_size}.\n"
        f"- Data: {report.photos:,} JPEGs (mean {report.mean_photo_bytes / 1000:,.0f} KB), "
        f"as {contest.corpus.records:,} records.\n"
        f"- Rounds: {contest.rounds}, each timing {contest.epochs} epochs. "
        f"The peers' settings were {'tuned' if contest.tune else 'not tuned'}.\n"
        f"- Hardware: {report.hardware}.\n"
        f"- Versions: {versions}."
    )


def _index_table(cost: IndexCost) -> str:
    rows = [
        ["Records that have one", f"{cost.indexed_share:.1%}"],
        ["Size, as a share of the JPEGs' bytes", f"{cost.bytes_share:.1%}"],
        ["Building it", f"{cost.build_ms:.2f} CPU ms an image"],
        ["Verifying it against OpenCV", f"{cost.build_and_verify_ms - cost.build_ms:.2f} CPU ms an image"],
    ]
    return _table(["Seek index", "Measured"], rows)


def as_markdown(report: Report) -> str:
    entrants = [(CONTESTANTS[name], result) for name, result in report.results.items()]
    parts = [_summary(report), _table(_COLUMNS, [[who.title, *_figures(result)] for who, result in entrants])]
    if lead := _lead(report.results):
        peer, ratio = lead
        parts.append(f"feedline's median is **{ratio:.2f}×** the fastest peer's ({CONTESTANTS[peer].title}).")
    parts.append(
        "\n".join(f"- {who.title}: {who.caveat}." for who, result in entrants if who.caveat and result.stands)
    )
    parts.append(_index_table(report.seek_index))
    return "\n\n".join(filter(None, parts))


def as_json(report: Report) -> str:
    document = asdict(report)
    for name, result in report.results.items():
        document["results"][name]["median_images_per_second"] = result.median_rate if result.stands else None
    document["fastest_peer"], document["ratio"] = _lead(report.results) or (None, None)
    return json.dumps(document, indent=1, default=str)
