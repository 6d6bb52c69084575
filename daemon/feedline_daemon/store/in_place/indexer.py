"""The program that indexes a source. It is a process of its own, since a damaged file can kill it.

Its orders come on standard input, and its reports go to standard output.
"""

import errno
import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from feedline import DatasetError
from feedline_daemon.common.processes import die_with_parent
from feedline_daemon.common.progress import progress_bar

from .. import manifest
from ..sources.format import Found, Scan
from ..sources.registry import format_named
from .index_writer import IndexWriter, Stretch
from .indexer_process import IndexingOrders, Report
from .journal import Journal
from .scanning import scanned_from


def _report(report: Report) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
    sys.stdout.buffer.flush()


def _list_keys(
    journal: Journal[list[bytes]], after: Callable[[bytes | None], Iterator[bytes]]
) -> list[bytes]:
    keys = [key for entry in journal.replay() for key in entry]
    saved = len(keys)
    for key in after(keys[-1] if keys else None):
        keys.append(key)
        if journal.is_due:
            journal.append(keys[saved:])
            saved = len(keys)
            _report(Report(f"{saved:,} keys listed"))
    journal.append(keys[saved:])
    return keys


def _index(writer: IndexWriter, found: Found, scan: Scan, journal: Journal[list[Stretch]]) -> None:
    for stretches in journal.replay():
        for stretch in stretches:
            writer.restore(stretch)
    total, unit = (scan.parts, "files") if scan.total is None else (scan.total, "records")

    def done() -> int:
        return writer.position[0] if scan.total is None else writer.done

    resumed, unsaved = f", from record {writer.done:,}," * bool(writer.done), []
    with (
        scanned_from(writer.position, found, scan) as scanned,
        progress_bar(f"indexing the keys{resumed} of {found.path}", total) as advance,
    ):
        advance(shown := done())
        for part, records in scanned:
            unsaved.append(writer.add(part, records))
            advance(done() - shown)
            shown = done()
            if journal.is_due:
                journal.append(unsaved)
                unsaved = []
                _report(Report(f"{shown:,} of {total:,} {unit}"))


def _build(orders: IndexingOrders) -> None:
    source, target, journals = orders.source, Path(os.fsdecode(orders.target)), os.fsdecode(orders.journal)
    found = Found(Path(os.fsdecode(source.path)), orders.files)
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    list_keys = functools.partial(_list_keys, Journal(Path(f"{journals}.keys"), list[bytes]))
    with format_named(source.format).scan(found, orders.options, list_keys) as scan:
        writer = IndexWriter(source.format, found, scan)
        _index(writer, found, scan, Journal(Path(f"{journals}.stretches"), list[Stretch]))
        described = writer.finish(target)
    if orders.expected and not described.has_columns_of(orders.expected):
        raise DatasetError(f"{found.path} was changed while in use; reload or restart the daemon")
    (target / manifest.MANIFEST_NAME).write_bytes(manifest.dumps(described))


def main() -> None:
    orders = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=IndexingOrders)
    die_with_parent(orders.parent)
    try:
        _build(orders)
    except DatasetError as error:
        _report(Report(fault=os.fsencode(str(error))))
        sys.exit(1)
    except OSError as error:
        if error.filename and Path(os.fsdecode(error.filename)) in iter(orders.files):
            _report(Report(fault=os.fsencode(f"cannot read {os.fsdecode(error.filename)}: {error.strerror}")))
        else:
            _report(Report(errno=error.errno or errno.EIO))
        sys.exit(1)


if __name__ == "__main__":
    main()
