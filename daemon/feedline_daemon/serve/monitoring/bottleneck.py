"""What limits the trainers, in one line, and what to do about it."""

from collections.abc import Sequence

from feedline.protocol.encoding import Message

# Shares of the last few seconds.
_WAITING = 0.1
_BUSY = 0.75
_MAKING = 0.5
_IDLE = 0.3


def _mean_load(workers: Sequence[Message], role: str) -> float:
    loads = [worker["load"] for worker in workers if worker["role"] == role]
    return sum(loads) / len(loads)


def find(
    streams: Sequence[Message],
    workers: Sequence[Message],
    cores: int,
    object_store: Message | None = None,
    outages: Sequence[str] = (),
) -> tuple[str, str]:
    """The bottleneck of the stream that waits most, and the line that says so."""
    if outages:
        return "object store", f"limited by an outage: {outages[0]}"
    if not streams:
        return "idle", "idle: no stream is open"
    worst = max(streams, key=lambda stream: stream["waiting"])
    if worst["waiting"] < _WAITING:
        return (
            "trainer",
            "limited by the trainer: batches are ready before it asks, so there is nothing to do here",
        )
    waits = f"rank {worst['rank']} of {worst['dataset']!r} waits {worst['waiting']:.0%} of the time"
    decoding, reading = _mean_load(workers, "decoder"), _mean_load(workers, "reader")
    if object_store and object_store["waiting"] >= _MAKING and decoding < _BUSY:
        return "object store", (
            f"limited by the object store: {waits} for downloads; serve in the bucket's region, give the "
            'cache room for the node\'s part with partition="pinned", or pack smaller images with --resize'
        )
    if worst["making"] < _MAKING and worst["transport"] == "socket":
        return "network", (
            f"limited by the network: {waits} for batches that are already made; serve on the "
            "trainer's machine over ipc://, normalize in the trainer so that uint8 is sent, or raise prefetch"
        )
    if worst["making"] < _MAKING or max(decoding, reading) < _IDLE:
        return (
            "trainer",
            f"limited by the trainer: {waits} while workers idle; raise batch_size or prefetch",
        )
    if decoding < _BUSY and reading > decoding:
        return "disk", (
            f"limited by the disk: {waits} while readers are {reading:.0%} busy; add readers, use a faster "
            "disk, or pack smaller images with --resize"
        )
    decoders = sum(worker["role"] == "decoder" for worker in workers)
    remedy = f"raise decoders from {decoders} to {cores}" if decoders < cores else "add cores or daemons"
    return "decoding", (
        f"limited by decoding: {waits} while decoders are {decoding:.0%} busy; "
        f"{remedy if decoding >= _BUSY else 'raise prefetch'}, or lighten the transform"
    )
