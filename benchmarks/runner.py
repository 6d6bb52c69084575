"""Choosing each contestant's settings, and running the interleaved rounds."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median

from . import BenchmarkError
from .contestants import CONTESTANTS, Settings
from .corpus import Corpus
from .lane import Lane
from .trial import Timing, Trial
from .workloads import WORKLOADS

TUNING_SECONDS = 1.5
# Short trials are noisy, so the usual choice stays unless another is clearly faster.
_TUNING_MARGIN = 1.03

_Time = Callable[[Settings, float], Timing]


@dataclass(frozen=True)
class Contest:
    workload: str
    corpus: Corpus
    cores: int
    rounds: int
    seconds: float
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
    def rates(self) -> list[float]:
        return [timing.images_per_second for timing in self.rounds]

    @property
    def median_rate(self) -> float:
        return median(self.rates)


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _time(contest: Contest, name: str, lane: Lane, settings: Settings, seconds: float) -> Timing:
    corpus = contest.corpus
    timing = lane.measure(Trial(name, settings, contest.workload, str(corpus.root), corpus.records, seconds))
    _say(
        f"  {name}, {settings}: {timing.images_per_second:,.0f} images/s, {timing.cpu_ms_an_image:.3g} CPU ms"
    )
    return timing


def _tune(contest: Contest, name: str, result: Result, time: _Time) -> None:
    """Changes one setting at a time, and keeps each change that helps."""
    choices = CONTESTANTS[name].choices(WORKLOADS[contest.workload], contest.cores)
    changes = [{setting: value} for setting, values in choices.items() for value in values[1:]]
    if not changes:
        return
    best = 0.0
    for change in [{}, *changes]:
        settings = replace(result.settings, **change)
        try:
            timing = time(settings, min(TUNING_SECONDS, contest.seconds))
        except BenchmarkError as error:
            if not change:
                raise
            _say(f"  {name}, {settings} failed, so that setting is left out: {error}")
            continue
        result.tuning.append((settings, timing))
        if timing.images_per_second > _TUNING_MARGIN * best:
            result.settings, best = settings, timing.images_per_second


def _play_round(contest: Contest, _name: str, result: Result, time: _Time) -> None:
    result.rounds.append(time(result.settings, contest.seconds))


def run(contest: Contest, names: list[str]) -> dict[str, Result]:
    """A contestant that is missing or fails drops out, and the others go on."""
    workload = WORKLOADS[contest.workload]
    results = {
        name: Result(CONTESTANTS[name].usual(workload, contest.cores), missing=CONTESTANTS[name].missing())
        for name in names
    }
    stages = [("tuning the peers", _tune)] if contest.tune else []
    stages += [(f"round {number + 1} of {contest.rounds}", _play_round) for number in range(contest.rounds)]
    lanes: dict[str, Lane] = {}
    with ExitStack() as stack:

        def time(name: str, settings: Settings, seconds: float) -> Timing:
            if name not in lanes:  # started no sooner, or its imports would slow another's trial
                lanes[name] = stack.enter_context(closing(Lane(contest.deadline)))
            try:
                return _time(contest, name, lanes[name], settings, seconds)
            except BenchmarkError:
                del lanes[name]  # its process has ended
                raise

        for turn, (title, play) in enumerate(stages):
            _say(f"{contest.workload}: {title}")
            standing = [name for name in names if results[name].stands]
            first = turn % max(1, len(standing))
            for name in standing[first:] + standing[:first]:
                try:
                    play(contest, name, results[name], partial(time, name))
                except BenchmarkError as error:
                    results[name].failure = str(error)
                    _say(f"  {name} failed: {error}")
    return results
