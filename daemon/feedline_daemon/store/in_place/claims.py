"""Which indexes are in use, on any node that shares the cache, and removing those that are outdated."""

import contextlib
import fcntl
import os
import re
import shutil
import socket
import time
from collections.abc import Iterable
from pathlib import Path

import xxhash

from ..io.descriptors import Descriptor

# Another node's copy of a source may have another state, whose indexes stay this long after their last use.
_KEPT_SECONDS = 30 * 24 * 3600
_STATE_LETTERS = 16
# In the name of an index with masks or targets, whose state covers their files too.
PAIRED = "pairs"
_OF_A_STATE = re.compile(
    r"\.?[0-9a-f]{16}-([0-9a-f]{16}\.claim|[a-z]+-[0-9a-f]{16,}(\.(lock|unfinished|partial))?)"
)
# A claim is locked against its takers only while somebody tests it, or removes what it stands for.
_CLAIM_TRIES, _SECONDS_BETWEEN_TRIES = 100, 0.02


def host_hash() -> str:
    return xxhash.xxh3_64_hexdigest(os.fsencode(socket.gethostname()))


def belongs_to_a_state(entry: Path) -> bool:
    return bool(_OF_A_STATE.fullmatch(entry.name))


def state_of(entry: Path) -> str:
    return entry.name.lstrip(".")[:_STATE_LETTERS]


def claim_file(folder: Path, state: str) -> Path:
    return folder / f"{state}-{host_hash()}.claim"


def claim(folder: Path, state: str) -> Descriptor | None:
    """Keeps the indexes of this state for as long as the result lives. A read-only cache takes no claim."""
    path = claim_file(folder, state)
    with contextlib.suppress(OSError):
        for _ in range(_CLAIM_TRIES):
            with contextlib.suppress(BlockingIOError, FileNotFoundError):
                folder.mkdir(parents=True, exist_ok=True)
                held = Descriptor(os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
                os.utime(held.number)
                fcntl.flock(held.number, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(held.number), path.stat()):
                    return held
            time.sleep(_SECONDS_BETWEEN_TRIES)
    return None


def remove(entries: Iterable[Path]) -> None:
    """Claims last, so that their locks hold to the end. A link goes, and what it points at stays."""
    for entry in sorted(entries, key=lambda each: each.suffix == ".claim"):
        with contextlib.suppress(FileNotFoundError):
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()


def _pairings(entries: Iterable[Path]) -> set[str]:
    """The hashes of the options of those that have partners."""
    return {entry.stem.rpartition("-")[2] for entry in entries if f"-{PAIRED}-" in entry.name}


def remove_outdated(index: Path, fingerprint: str) -> None:
    """The indexes of other states that only this node has used, or none for long, if none uses them now."""
    folder, state, own = index.parent, state_of(index), _pairings([index])
    by_state: dict[str, list[Path]] = {}
    for entry in filter(belongs_to_a_state, folder.glob("*-*")):
        by_state.setdefault(state_of(entry), []).append(entry)
    by_state.pop(state, None)
    for other, entries in by_state.items():
        if (theirs := _pairings(entries)) != own and not theirs & own:
            continue  # with other partners, the same files have another state
        claims = [entry for entry in entries if entry.suffix == ".claim"]
        with contextlib.suppress(OSError), contextlib.ExitStack() as locks:
            # The first release made no claims, so its indexes have only their age to show.
            foreign = set(claims or entries) - {claim_file(folder, other)}
            if any(time.time() - entry.stat().st_mtime < _KEPT_SECONDS for entry in foreign):
                continue
            for entry in claims:
                fcntl.flock(locks.enter_context(entry.open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            # An earlier release's seek index is good for any state with the same content.
            kept = [entry for entry in entries if entry.name.endswith(f"-seek-{fingerprint}")]
            remove(set(entries) - {*kept, *(claims if kept else ())})
