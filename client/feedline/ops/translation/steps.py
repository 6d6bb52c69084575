"""Each step becomes ops, or a call in Python."""

from collections.abc import Sequence
from typing import Any

from ...protocol.code import Code, name_of
from ...protocol.errors import UsageError
from ..base import Op
from ..calls import Call, InTurn
from ..crops import RandomHorizontalFlip, RandomVerticalFlip
from ..mask_type import MaskType
from ..python_steps import mirrors, reach_of
from .containers import Branches, branches_of, check_limits, in_a_row, with_inner_steps
from .conversions import mask_type_after
from .first_input import first_kind
from .held import Held
from .mixing import check_is_no_mixing, is_mixing
from .registry import Invalid, OnFloats, Part, Untranslatable, parts_of


class Translated(tuple[Op, ...]):
    """A transform's ops. A view that follows them starts from the `kind` of image that they leave."""

    kind = "pillow"


def translated(transform: object, after: Sequence[Op] = ()) -> Translated:
    """Ops stay as they are and keep their positions, so this changes nothing that it has given."""
    steps = (
        [] if transform is None else list(transform) if isinstance(transform, list | tuple) else [transform]
    )
    kind = after.kind if isinstance(after, Translated) else "pillow"
    row = _Row(Held(first_kind(steps) if kind == "pillow" else kind), is_nested=False)
    row.extend(steps, [])
    row.write_floats()
    ops = Translated([*row.ops, *([MaskType(row.held.mask_type)] if row.held.mask_type else [])])
    ops.kind = "pillow" if row.held.kind == "array" else row.held.kind
    return ops


class _Row:
    """Steps that run one after another. Floats are written as late as they can be."""

    def __init__(self, held: Held, *, is_nested: bool) -> None:
        self.held, self._is_nested = held, is_nested
        self.ops: list[Op] = []
        # The Python steps that the next one would join, each with its reason, and the place of their Call.
        self._python: list[tuple[Any, str]] = []
        self._call_place = 0

    def extend(self, steps: Sequence[Any], afterwards: list[Any]) -> None:
        steps = list(in_a_row(steps))
        for place, step in enumerate(steps, start=1):
            later = [each for each in steps[place:] if _is_for_samples(each)] + afterwards
            try:
                self._add(step, later)
            except Untranslatable as error:
                if isinstance(step, Op) or (isinstance(error, Invalid) and not self.held.is_guessed):
                    raise UsageError(f"{name_of(step)}: {error}") from None
                check_is_no_mixing(step, str(error))
                self._call(step, str(error), later)

    def write_floats(self) -> None:
        if self.held.has_floats and not self.held.is_written:
            self._append(self.held.floats_op())

    def _add(self, step: Any, later: list[Any]) -> None:
        if is_mixing(step):
            self.write_floats()
        elif self._python and self.held.has_floats and not isinstance(step, Op):
            raise Untranslatable("")  # ops cannot go on from floats
        if branches := branches_of(step):
            self._add_branches(step, branches, later)
        elif isinstance(step, Op):
            self._add_op(step)
        else:
            self._add_parts(self._checked_parts(step, later))
        if _is_for_samples(step):
            self._python = []

    def _append(self, op: Op) -> None:
        self.ops.append(op)
        self.held = self.held.after(op)

    def _add_op(self, op: Op) -> None:
        """One of feedline's own, whose arguments are in levels even after ToTensor."""
        takes_levels = op.scope == "image" and op.domain == "uint8" and self.held.form == "unit"
        is_flip = isinstance(op, RandomHorizontalFlip | RandomVerticalFlip)
        if not (takes_levels or is_flip or op.scope == "field"):
            self.write_floats()
        self._append(op)

    def _checked_parts(self, step: Any, later: list[Any]) -> Sequence[Part]:
        try:
            parts = parts_of(step, self.held)
            for part in parts:
                if isinstance(part, Held) and part.has_floats:
                    part.floats_op()
        except UsageError as error:
            raise Untranslatable(str(error)) from None
        except (AttributeError, TypeError, ValueError) as error:
            raise Untranslatable(f"its arguments are not stored as feedline expects: {error}") from None
        for part in parts:
            if isinstance(part, Held) and part.kind == "array" and later:
                raise Untranslatable("the steps after it get a numpy array")
            if self.held.is_written and _needs_levels(part, self.held):
                raise Untranslatable(
                    "an earlier step needs the floats, and only flips and erasing can follow"
                )
        return parts

    def _add_parts(self, parts: Sequence[Part]) -> None:
        for part in parts:
            if isinstance(part, Held):
                self.held = part
            elif isinstance(part, OnFloats):
                self.write_floats()
                self._append(part.op)
            else:
                self._append(part)

    def _add_branches(self, step: Any, branches: Branches, later: list[Any]) -> None:
        rows = [_Row(self.held, is_nested=True) for _ in branches.rows]
        for row, steps in zip(rows, branches.rows, strict=True):
            row.extend(steps, later)
        ends = [row.held for row in rows] + ([] if branches.p is None else [self.held])
        if any(end.is_written != self.held.is_written for end in ends):
            if not self.held.has_floats:
                raise Untranslatable("a step inside it needs floats, which are made inside it too")
            self.write_floats()
            return self._add_branches(step, branches, later)
        if any(end != ends[0] for end in ends):
            raise Untranslatable("the type or the range of its result depends on the draw")
        calls = [op for row in rows for op in row.ops if isinstance(op, Call)]
        if calls and self.held.has_floats and not isinstance(step, Op):
            raise Untranslatable(f"it holds {calls[0].name}, which runs in Python on floats")
        try:
            made = branches.ops([row.ops for row in rows])
        except UsageError as error:
            if isinstance(step, Op):
                raise
            raise Untranslatable(str(error)) from None
        if not isinstance(step, Op):
            check_limits([*self.ops, *made])
        self.ops += made
        self.held = ends[0].but(
            is_guessed=any(end.is_guessed for end in ends),
            least_size=tuple(map(min, zip(*(end.least_size for end in ends), strict=True))),
        )
        return None

    def _call(self, step: Any, reason: str, later: list[Any]) -> None:
        if _holds_ops(step):
            raise UsageError(
                f"{name_of(step)} runs in Python ({reason or 'it is your own class'}), which cannot call the "
                "feedline.ops inside it; use torchvision's there"
            )
        self.write_floats()
        if not self._python:
            self._call_place = len(self.ops)
        self._python.append((step, reason))
        steps = [each for each, _ in self._python]
        reasons = [f"{name_of(each)}: {why}" if len(steps) > 1 else why for each, why in self._python if why]
        is_last = not later and not self._is_nested
        rest = None if is_last or any(map(_holds_ops, later)) else InTurn(later)
        name, code = ", ".join(map(name_of, steps)), Code(InTurn(steps), rest)
        call = Call(name, code, self.held.kind, is_last, "; ".join(reasons), **_beside_roles(steps))
        self.ops[self._call_place : self._call_place + 1] = [call]
        self.held = self.held.but(
            is_guessed=True, least_size=(1, 1), mask_type=mask_type_after(step, self.held)
        )


def _beside_roles(steps: Sequence[Any]) -> dict[str, Any]:
    return {
        "image_only": next((name_of(step) for step in steps if reach_of(step) == "image"), ""),
        "mirroring": next((name_of(step) for step in steps if mirrors(step)), ""),
    }


def _needs_levels(part: Part, held: Held) -> bool:
    if isinstance(part, Held):
        return (part.dtype, part.mean, part.std) != (held.dtype, held.mean, held.std)
    return isinstance(part, Op) and part.domain == "uint8"


def _is_for_samples(step: Any) -> bool:
    """Ops on fields and on batches run after all others, whatever a Python step returns."""
    return not is_mixing(step) and not (isinstance(step, Op) and step.scope == "field")


def _holds_ops(step: Any) -> bool:
    """Python cannot call feedline's ops."""
    return any(isinstance(each, Op) for each in with_inner_steps(step))
