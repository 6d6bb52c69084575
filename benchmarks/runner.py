"""Choosing each contestant's settings, and running the interleaved rounds."""

import sys
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median

from . import BenchmarkError
from .contestants import CONTESTANTS, Settings
from .corpus import Corpus
from .trial import Timing, Trial
from .trial_process import TrialProcesses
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
    first_epoch: bool = False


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


def _time(
    contest: Contest, name: str, processes: TrialProcesses, settings: Settings, seconds: float
) -> Timing:
    corpus = contest.corpus
    timing = processes.measure(
        Trial(
            name, settings, contest.workload, str(corpus.root), corpus.records, seconds, contest.first_epoch
        )
    )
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
        if settings.workers >= 2 * contest.cores > 2 and result.settings.workers == contest.cores:
            continue  # half as many more have just gained nothing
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


def run(
    contest: Contest,
    names: list[str],
    tuned: Mapping[str, Settings] | None = None,
    processes: TrialProcesses | None = None,
) -> dict[str, Result]:
    """Those in `tuned` have no trials. One that is missing or fails drops out, and the others go on."""
    workload, tuned = WORKLOADS[contest.workload], dict(tuned or {})
    settings = {name: CONTESTANTS[name].usual(workload, contest.cores) for name in names} | tuned
    results = {name: Result(settings[name], missing=CONTESTANTS[name].missing()) for name in names}
    untuned = [name for name in names if name not in tuned]
    stages = [("tuning the peers", _tune, untuned)] if contest.tune else []
    stages += [
        (f"round {number + 1} of {contest.rounds}", _play_round, names) for number in range(contest.rounds)
    ]
    with nullcontext(processes) if processes else closing(TrialProcesses(contest.deadline)) as running:
        for turn, (title, play, players) in enumerate(stages):
            _say(f"{contest.workload}: {title}")
            standing = [name for name in players if results[name].stands]
            first = turn % max(1, len(standing))
            for name in standing[first:] + standing[:first]:
                try:
                    play(contest, name, results[name], partial(_time, contest, name, running))
                except BenchmarkError as error:
                    results[name].failure = str(error)
                    _say(f"  {name} failed: {error}")
    return results
