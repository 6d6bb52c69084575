"""What ops, samplers and the spec have in common: checked, immutable, and sent without their defaults."""

import contextlib
import dataclasses
from typing import Any

from .errors import UsageError


@dataclasses.dataclass(frozen=True)
class Declaration:
    """`__post_init__` checks each argument and stores it in one spelling, so that equals compare equal."""

    def _store(self, **checked: object) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)


def needed_arguments(declared: Declaration) -> dict[str, Any]:
    """The fewest that give it again. A daemon that predates an argument then serves all who leave it out."""
    fields = dataclasses.fields(declared)
    needed = {field.name: getattr(declared, field.name) for field in fields}
    for field in fields:
        if field.default is not dataclasses.MISSING:
            others = {name: value for name, value in needed.items() if name != field.name}
            with contextlib.suppress(UsageError):
                needed = others if type(declared)(**others) == declared else needed
    return needed
