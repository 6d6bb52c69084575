"""The settings that trials chose, kept beside the records so that the next run needs no trials."""

import hashlib
from pathlib import Path

import msgspec

from .contestants import Settings
from .runner import Result
from .workloads import WORKLOADS

_ByWorkload = dict[str, dict[str, Settings]]


class TunedSettings:
    def __init__(self, work: Path, conditions: object) -> None:
        """Under other `conditions`, such as the hardware and versions, nothing is used again."""
        self._path = work / f"tuned-{hashlib.sha256(repr(conditions).encode()).hexdigest()[:12]}.json"
        kept = self._path.read_bytes() if self._path.exists() else b"{}"
        self._settings = msgspec.json.decode(kept, type=_ByWorkload)

    def of(self, workload: str) -> dict[str, Settings]:
        return self._settings.get(WORKLOADS[workload].settings_of, {}) | self._settings.get(workload, {})

    def keep(self, workload: str, results: dict[str, Result]) -> None:
        if tuned := {name: each.settings for name, each in results.items() if each.tuning and each.stands}:
            self._settings.setdefault(workload, {}).update(tuned)
            (partial := self._path.with_suffix(".partial")).write_bytes(msgspec.json.encode(self._settings))
            partial.replace(self._path)
