"""The shared memory in which records wait between a reader and a decoder."""

from .crew import Buffer, Crew


class Staging:
    """At most `count` buffers are out at a time. One that has grown past `kept_bytes` is not used again."""

    def __init__(self, crew: Crew, count: int, kept_bytes: int) -> None:
        self.left = count
        self._crew = crew
        self._kept_bytes = kept_bytes
        self._free: list[Buffer] = []

    def take(self) -> Buffer:
        self.left -= 1
        return self._free.pop() if self._free else Buffer("staging")

    def give_back(self, buffer: Buffer, used_bytes: int) -> None:
        self.left += 1
        if used_bytes <= self._kept_bytes:
            self._free.append(buffer)
        else:
            self._crew.forget(buffer)

    def trim(self) -> None:
        while self._free:
            self._crew.forget(self._free.pop())
