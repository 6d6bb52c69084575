"""In words: which steps of a stream are native, and what its batches have cost."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..ops.base import Op
from ..ops.calls import Call
from ..ops.custom import CodeOp
from ..protocol.answers import BatchHeader
from ..protocol.spec import Spec

_log = logging.getLogger("feedline")

# Less work than this says little about where the time goes.
_TELLING_SECONDS = 0.1
_SHOWN_CHARACTERS = 80
_DRAFT = "With draft=True, a JPEG that its first resize at least halves is decoded at 1/2, 1/4 or 1/8 size."
_FOLLOWING = {
    "boxes": "boxes, moved by each geometric step",
    "keypoints": "keypoints, moved by each geometric step",
    "mask": "a mask, moved by each geometric step; its ids are never blended",
    "target": "a target, which shows the same region; colour steps leave it alone",
    "objects": "a value for each object, dropped along with it",
}


class Costs:
    """Sums over the batches that a stream has seen."""

    def __init__(self, dataset: str) -> None:
        self._dataset = dataset
        self.samples = 0
        self.misses: dict[str, tuple[int, int | str]] = {}
        self._seconds = 0.0
        self._python_seconds: dict[str, float] = {}
        self._has_warned = False

    def add(self, header: BatchHeader) -> None:
        is_first, self.samples = not self.samples, self.samples + len(header.valid)
        for cause, (count, record) in header.misses.items():
            earlier, record = self.misses.get(cause, (0, record))
            self.misses[cause] = earlier + count, record
        self._seconds += header.seconds
        for name, seconds in header.python_seconds.items():
            self._python_seconds[name] = self._python_seconds.get(name, 0.0) + seconds
        in_python = sum(self._python_seconds.values())
        if in_python > max(self._seconds / 2, _TELLING_SECONDS) and not (is_first or self._has_warned):
            self._has_warned = True
            name, seconds = max(self._python_seconds.items(), key=lambda item: item[1])
            _log.warning(
                "the Python step %r takes %.0f%% of the decoders' time for %r; see stream.explain()",
                *(name, 100 * seconds / self._seconds, self._dataset),
            )

    def share_of(self, name: str) -> float | None:
        return self._python_seconds[name] / self._seconds if name in self._python_seconds else None


class Explanation(str):
    """It shows as text at a prompt too."""

    def __repr__(self) -> str:
        return str(self)


def explain(
    dataset: str, spec: Spec, roles: Mapping[str, str], costs: Costs, *, knows_misses: bool
) -> Explanation:
    steps = list(_steps(spec.transform, 1))
    for name, transforms in spec.named_views.items():
        for ops, equal in itertools.groupby(transforms):
            count = len(list(equal))
            steps += [(1, f"for {count} view{'s' * (count > 1)} of {name!r}:"), *_steps(ops, 2)]
    namesakes = Counter(step.name for _, step in steps if isinstance(step, CodeOp))
    lines = [f"The stream of {dataset!r} {'runs these steps:' if steps else 'has no transform.'}"]
    for depth, step in steps:
        lines.append("  " * depth + (_python(step, costs, namesakes) if isinstance(step, CodeOp) else step))
    lines += [_DRAFT] * spec.draft + _roles(roles)
    if not knows_misses:
        lines.append("This daemon does not say which records miss the fast path; upgrade it.")
    elif not costs.misses:
        lines.append(f"None of the {costs.samples:,} samples so far missed the fast path.")
    else:
        lines.append(f"In {costs.samples:,} samples so far, these images missed the fast path:")
        for cause, (count, record) in sorted(costs.misses.items(), key=lambda item: -item[1][0]):
            lines.append(f"  {count:,}, such as record {record}: {cause}")
    return Explanation("\n".join(map(_printable, lines)))


def _roles(roles: Mapping[str, str]) -> list[str]:
    followers = [f"  {name!r}: {_FOLLOWING[role]}" for name, role in roles.items() if role in _FOLLOWING]
    return ["These fields follow the image:", *followers] if followers else []


def _steps(ops: Sequence[Op], depth: int) -> Iterator[tuple[int, CodeOp | str]]:
    """Each with its depth. A native one is already in words."""
    for op in ops:
        if isinstance(op, CodeOp):
            yield depth, op
            continue
        arguments = {
            name: repr(_rounded(value)) for name, value in op.wire_arguments().items() if name != "transforms"
        }
        shown = (
            f"{name}={text[:_SHOWN_CHARACTERS]}{'...' * (len(text) > _SHOWN_CHARACTERS)}"
            for name, text in arguments.items()
        )
        yield depth, f"native: {type(op).__name__}({', '.join(shown)})"
        yield from _steps(op.inner, depth + 1)


def _rounded(value: object) -> object:
    """Without the digits that float32 adds to a number such as 0.485."""
    if type(value) is tuple:
        return tuple(map(_rounded, value))
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _python(op: CodeOp, costs: Costs, namesakes: Counter[str]) -> str:
    remarks = [op.reason] if isinstance(op, Call) and op.reason else []
    if (share := costs.share_of(op.name)) is not None:
        together = ", with the other steps of this name" * (namesakes[op.name] > 1)
        remarks.append(f"{share:.0%} of the decoders' time{together}")
    return f"Python: {op.name!r}" + (f" ({'; '.join(remarks)})" if remarks else "")


def _printable(line: str) -> str:
    """So that no name can begin a line of its own, or steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)
