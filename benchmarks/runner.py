"""Choosing each contestant's settings, and running the interleaved rounds."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import msgspec

from . import BenchmarkError, processes
from .contestants import CONTESTANTS, Settings
from .corpus import Corpus
from .trial import Timing, Trial
from .workloads import WORKLOADS

# For each worker, so that a tuning trial starts and ends with every worker at the same point.
_TUNING_DISCARDED_BATCHES = 2
_TUNING_TIMED_BATCHES = 6


@dataclass(frozen=True)
class Contest:
    workload: str
    corpus: Corpus
    cores: int
    rounds: int
    epochs: int
    tune: bool
    deadline: float


@dataclass
class Result:
    settings: Settings
    tuning: list[tuple[Settings, Timing]] = field(default_factory=list)
    rounds: list[Timing] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    failure: str = ""

    @property
    def stands(self) -> bool:
        return not (self.missing or self.failure)

    @property
    def median_rate(self) -> float:
        return median(timing.images_per_second for timing in self.rounds)


def _time(contest: Contest, name: str, settings: Settings, discarded: int, timed: int) -> Timing:
    corpus = contest.corpus
    trial = Trial(name, settings, contest.workload, str(corpus.root), corpus.records, discarded, timed)
    search_path = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "-P", "-m", "benchmarks.trial", msgspec.json.encode(trial).decode()]
    output = processes.run(command, contest.deadline, environment)
    timing = msgspec.json.decode(output.splitlines()[-1], type=Timing)
    _say(
        f"  {name}, {settings.workers} workers, {settings.storage}: {timing.images_per_second:,.0f} images/s"
    )
    return timing


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _tune(contest: Contest, name: str, result: Result) -> None:
    candidates = CONTESTANTS[name].candidates(contest.cores)
    if len(candidates) == 1:
        return
    for settings in candidates:
        discarded = _TUNING_DISCARDED_BATCHES * settings.workers
        timed = _TUNING_TIMED_BATCHES * settings.workers
        result.tuning.append((settings, _time(contest, name, settings, discarded, timed)))
    result.settings = max(result.tuning, key=lambda tried: tried[1].images_per_second)[0]


def _play_round(contest: Contest, name: str, result: Result) -> None:
    epoch = contest.corpus.records // WORKLOADS[contest.workload].batch_size
    result.rounds.append(_time(contest, name, result.settings, epoch, contest.epochs * epoch))


def run(contest: Contest, names: list[str]) -> dict[str, Result]:
    """A contestant that is missing or fails drops out, and the others go on."""
    results = {
        name: Result(CONTESTANTS[name].candidates(contest.cores)[0], missing=CONTESTANTS[name].missing())
        for name in names
    }
    stages = [("tuning the peers", _tune)] if contest.tune else []
    stages += [(f"round {number + 1} of {contest.rounds}", _play_round) for number in range(contest.rounds)]
    for turn, (title, play) in enumerate(stages):
        _say(title)
        standing = [name for name in names if results[name].stands]
        first = turn % max(1, len(standing))
        for name in standing[first:] + standing[:first]:
            try:
                play(contest, name, results[name])
            except BenchmarkError as error:
                results[name].failure = str(error)
                _say(f"  {name} failed: {error}")
    return results
