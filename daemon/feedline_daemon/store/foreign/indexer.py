"""The program that indexes a database. It is a process of its own, since a damaged file can kill it.

Its orders come on standard input. On standard output it writes empty lines as signs of life, and then
the message of any error.
"""

import os
import sys
import time
from pathlib import Path

import msgspec

from feedline import DatasetError

from ...processes import die_with_parent
from ...progress import progress_bar
from ..staging import StagedDirectory
from ..writer import publish
from .cache import Orders
from .database import open_database
from .recognition import recognise
from .scan import Scan


def _build(file: Path, orders: Orders) -> None:
    last_sign = time.monotonic()

    def advance() -> None:
        nonlocal last_sign
        advance_bar()
        if time.monotonic() - last_sign > 1:
            os.write(1, b"\n")
            last_sign = time.monotonic()

    staged = StagedDirectory(Path(os.fsdecode(orders.target)))
    try:
        with open_database(file) as database:
            try:
                layout, keys = recognise(database, orders.reading)
                with progress_bar(f"indexing the keys of {file}", len(keys)) as advance_bar:
                    publish(staged, Scan(database, layout).run(keys, staged.path, advance))
            except DatasetError as error:
                raise DatasetError(f"{file}: {error}") from None
    except OSError as error:
        raise DatasetError(f"cannot write the index to {staged.target}: {error.strerror}") from None
    finally:
        staged.discard()


def main() -> None:
    orders = msgspec.json.decode(sys.stdin.buffer.read(), type=Orders)
    die_with_parent(orders.parent)
    try:
        _build(Path(os.fsdecode(orders.file)), orders)
    except DatasetError as error:
        sys.stdout.buffer.write(os.fsencode(str(error)))
        sys.exit(1)


if __name__ == "__main__":
    main()
