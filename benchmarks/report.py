"""A run's figures, as Markdown or as JSON."""

import json
from dataclasses import asdict, dataclass
from statistics import median

from .contestants import CONTESTANTS
from .runner import Contest, Result
from .seek_index import IndexCost
from .workloads import WORKLOADS

_COLUMNS = ["Contestant", "Settings", "Median images/s", "Min to max", "CPU ms an image"]


@dataclass(frozen=True)
class Lead:
    """feedline's rate as a multiple of one peer's."""

    peer: str
    ratio: float  # of the medians
    lowest: float  # of the ratios within a round
    highest: float


@dataclass(frozen=True)
class Report:
    """One workload's figures."""

    contest: Contest
    data: str  # what the records are, in words
    results: dict[str, Result]
    seek_index: IndexCost | None = None

    def lead(self, data_loaders_only: bool = False) -> Lead | None:
        """Over the fastest peer."""
        standing = {name: result for name, result in self.results.items() if result.stands}
        peers = [name for name in standing if CONTESTANTS[name].is_peer]
        if data_loaders_only:
            peers = [name for name in peers if CONTESTANTS[name].is_data_loader]
        if "feedline" not in standing or not peers:
            return None
        fastest = max(peers, key=lambda name: standing[name].median_rate)
        ours, theirs = standing["feedline"], standing[fastest]
        ratios = [our / their for our, their in zip(ours.rates, theirs.rates, strict=True)]
        return Lead(fastest, ours.median_rate / theirs.median_rate, min(ratios), max(ratios))


def _table(header: list[str], rows: list[list[str]]) -> str:
    padded = [row + [""] * (len(header) - len(row)) for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in [header, *padded]]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


def _figures(result: Result) -> list[str]:
    if not result.stands:
        return [f"not installed: {', '.join(result.missing)}" if result.missing else "failed"]
    return [
        str(result.settings),
        f"{result.median_rate:,.0f}",
        f"{min(result.rates):,.0f} to {max(result.rates):,.0f}",
        f"{median(timing.cpu_ms_an_image for timing in result.rounds):#.3g}",
    ]


def _lead_sentence(lead: Lead, kind: str) -> str:
    return (
        f"feedline's median is **{lead.ratio:.2f}×** that of the fastest {kind}, "
        f"{CONTESTANTS[lead.peer].title} ({lead.lowest:.2f}× to {lead.highest:.2f}× round by round)."
    )


def _leads(report: Report) -> str:
    overall, loaders = report.lead(), report.lead(data_loaders_only=True)
    sentences = [_lead_sentence(overall, "peer")] if overall else []
    if loaders and loaders != overall:
        sentences.append(_lead_sentence(loaders, "DataLoader"))
    return "\n".join(sentences)


def _caveats(report: Report) -> str:
    lines = []
    for name, result in report.results.items():
        who = CONTESTANTS[name]
        caveats = [text for text, workloads in who.caveats.items() if report.contest.workload in workloads]
        if caveats and result.stands:
            lines.append(f"- {who.title}: {'; '.join(caveats)}.")
    return "\n".join(lines)


def _index_table(cost: IndexCost) -> str:
    rows = [
        ["Records that have one", f"{cost.indexed_share:.1%}"],
        ["Size, as a share of the JPEGs' bytes", f"{cost.bytes_share:.1%}"],
        ["Building it", f"{cost.build_ms:.2f} CPU ms an image"],
        ["Verifying it against OpenCV", f"{cost.build_and_verify_ms - cost.build_ms:.2f} CPU ms an image"],
    ]
    return _table(["Seek index", "Measured"], rows)


def preamble(contest: Contest, hardware: str, versions: dict[str, str]) -> str:
    """What all the workloads of a run have in common."""
    return (
        f"- Rounds: {contest.rounds}, each timing every contestant for at least {contest.seconds:g} s. "
        f"The peers' settings were {'tuned for each workload' if contest.tune else 'not tuned'}.\n"
        f"- Hardware: {hardware}.\n"
        f"- Versions: {', '.join(f'{name} {version}' for name, version in versions.items())}."
    )


def as_markdown(report: Report) -> str:
    contest, workload = report.contest, WORKLOADS[report.contest.workload]
    rows = [[CONTESTANTS[name].title, *_figures(result)] for name, result in report.results.items()]
    parts = [
        f"### {contest.workload}",
        f"{workload.description}, to {workload.dtype} in shuffled batches of {workload.batch_size}.\n"
        f"The {contest.corpus.records:,} records are copies of {report.data}.",
        _table(_COLUMNS, rows),
        _leads(report),
        _caveats(report),
        report.seek_index and _index_table(report.seek_index),
    ]
    return "\n\n".join(filter(None, parts))


def as_json(report: Report, hardware: str, versions: dict[str, str]) -> str:
    """On one line, so that a run of several workloads is JSON Lines."""
    document = asdict(report) | {"hardware": hardware, "versions": versions}
    for name, result in report.results.items():
        document["results"][name]["median_images_per_second"] = result.median_rate if result.stands else None
    for key, lead in (("fastest_peer", report.lead()), ("fastest_data_loader", report.lead(True))):
        document[key] = lead and asdict(lead)
    return json.dumps(document, default=str)
