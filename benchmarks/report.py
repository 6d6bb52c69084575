"""A run's figures, as Markdown or as JSON."""

import itertools
import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Self

import msgspec

from .contestants import CONTESTANTS
from .runner import Contest, Result
from .seek_index import IndexCost
from .workloads import WORKLOADS, DenseWorkload

_COLUMNS = ["Contestant", "Settings", "Median images/s", "Min to max", "CPU ms an image"]
# feedline may fall short of this share of a peer's bytes by so many standard errors.
_LEAST_SHARE_OF_WORK, _CHANCE_ERRORS = 0.99, 3


@dataclass(frozen=True)
class Lead:
    """feedline's rate as a multiple of one peer's."""

    peer: str
    ratio: float  # of the medians
    lowest: float  # of the ratios within a round
    highest: float

    @classmethod
    def of(cls, ours: Result, peer: str, theirs: Result) -> Self:
        """A peer that was timed once is set against each of our rounds."""
        ratios = [our / their for our, their in zip(ours.rates, itertools.cycle(theirs.rates))]
        return cls(peer, ours.median_rate / theirs.median_rate, min(ratios), max(ratios))


@dataclass(frozen=True)
class Report:
    """One workload's figures."""

    contest: Contest
    data: str  # what the records are, in words
    results: dict[str, Result]
    seek_index: IndexCost | None = None

    @property
    def has_failure(self) -> bool:
        return any(result.failure for result in self.results.values())

    def lead(self, data_loaders_only: bool = False) -> Lead | None:
        """Over the fastest peer."""
        standing = {name: result for name, result in self.results.items() if result.stands}
        peers = [name for name in standing if CONTESTANTS[name].is_peer]
        if data_loaders_only:
            peers = [name for name in peers if CONTESTANTS[name].is_data_loader]
        if "feedline" not in standing or not peers:
            return None
        fastest = max(peers, key=lambda name: standing[name].median_rate)
        return Lead.of(standing["feedline"], fastest, standing[fastest])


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


def results_table(results: dict[str, Result]) -> str:
    return _table(_COLUMNS, [[CONTESTANTS[name].title, *_figures(each)] for name, each in results.items()])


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
    for who in CONTESTANTS.values():
        if not who.in_place and (reason := who.absences.get(report.contest.workload)):
            lines.append(f"- {who.title} takes no part: {reason}.")
    return "\n".join(lines)


def _megabytes(result: Result, batch_size: int) -> tuple[float, float]:
    """The mean that was delivered for an image, and its standard error."""
    batches = sum(each.images for each in result.rounds) // batch_size
    mean = sum(each.delivered_bytes for each in result.rounds) / batches
    variance = max(0, sum(each.delivered_squares for each in result.rounds) / batches - mean**2)
    return mean / batch_size / 1e6, math.sqrt(variance / max(batches - 1, 1)) / batch_size / 1e6


def _agreement(report: Report) -> str:
    """Sizes and numbers of objects are drawn, so equal work shows only in what was delivered on average."""
    batch_size = WORKLOADS[report.contest.workload].batch_size
    amounts = {name: _megabytes(each, batch_size) for name, each in report.results.items() if each.stands}
    listed = ", ".join(
        f"{CONTESTANTS[name].title} {mean:#.3g} ± {error:.2f}" for name, (mean, error) in amounts.items()
    )
    ours, our_error = amounts.get("feedline", (math.inf, 0))
    is_less = any(
        ours + _CHANCE_ERRORS * math.hypot(our_error, error) < _LEAST_SHARE_OF_WORK * mean
        for mean, error in amounts.values()
    )
    warning = " **feedline delivered less than a peer, so these rates cannot be compared.**" * is_less
    return f"MB delivered for an image, with the standard error: {listed}.{warning}"


def _index_table(cost: IndexCost) -> str:
    rows = [
        ["Records that have one", f"{cost.indexed_share:.1%}"],
        ["Size, as a share of the JPEGs' bytes", f"{cost.bytes_share:.1%}"],
        ["Building it on a first read", f"{cost.build_ms:.2f} CPU ms an image"],
        ["Checking an image and building it when packing", f"{cost.packing_ms:.2f} CPU ms an image"],
    ]
    return _table(["Seek index", "Measured"], rows)


def preamble(contest: Contest, hardware: str, versions: dict[str, str]) -> str:
    """What all the workloads of a run have in common."""
    return (
        f"- Rounds: {contest.rounds}, each timing every contestant for at least {contest.seconds:g} s. "
        f"The peers' settings were {'tuned' if contest.tune else 'not tuned'}.\n"
        f"- Hardware: {hardware}.\n"
        f"- Versions: {', '.join(f'{name} {version}' for name, version in versions.items())}."
    )


def as_markdown(report: Report) -> str:
    contest, workload = report.contest, WORKLOADS[report.contest.workload]
    parts = [
        f"### {contest.workload}",
        f"{workload.description}, to {workload.dtype} in shuffled batches of {workload.batch_size}.\n"
        f"The {contest.corpus.records:,} records are copies of {report.data}.",
        results_table(report.results),
        _leads(report),
        isinstance(workload, DenseWorkload) and _agreement(report),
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


def from_json(line: str) -> tuple[Report, str]:
    """A report, and the hardware that it was measured on."""
    document = json.loads(line)
    return msgspec.convert(document, Report, dec_hook=lambda _, text: Path(text)), document["hardware"]
