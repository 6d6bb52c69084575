"""What Linux shows of other processes. There is nothing for one that has ended, or is another user's."""

from pathlib import Path


def read(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def starting_environment(pid: int) -> dict[str, str]:
    return dict(entry.partition("=")[::2] for entry in read(pid, "environ").split("\0"))


def parent(pid: int) -> int:
    """0 where there is none."""
    status = read(pid, "stat").rpartition(")")[2].split()
    return int(status[1]) if status else 0


def children(pid: int) -> list[int]:
    """Those that its main thread started."""
    return [int(child) for child in read(pid, f"task/{pid}/children").split()]
