"""A daemon's log on standard error, in which users' text stays text."""

import logging
import os

from feedline_daemon.common.terminal import printable

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


class _Lines(logging.Formatter):
    """journald keeps the time itself, and reads a line's priority from its start."""

    def __init__(self, *, journal: bool) -> None:
        super().__init__(
            "%(message)s" if journal else "%(asctime)s feedline %(levelname)s %(message)s", "%F %T"
        )
        self._journal = journal

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        priority = f"<{_PRIORITIES.get(record.levelno, 3)}>" if self._journal else ""
        return "\n".join(priority + printable(line) for line in super().format(record).split("\n"))


def start_logging(level: int) -> None:
    handler, stream = logging.StreamHandler(), os.fstat(2)
    handler.setFormatter(
        _Lines(journal=os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}")
    )
    logging.basicConfig(level=level, handlers=[handler])
