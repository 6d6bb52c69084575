"""A stream's saved position."""

import copy
from collections.abc import Mapping
from typing import Any

from ..protocol.address import Address, Shape
from ..protocol.answers import Opened
from ..protocol.checks import integer
from ..protocol.errors import StateError, UsageError
from ..protocol.selection import comparable_order

STATE_VERSION = 1


def save_state(position: Address, shape: Shape, opened: Opened) -> dict[str, Any]:
    return {
        "version": STATE_VERSION,
        "fingerprint": opened.fingerprint,
        "order": copy.deepcopy(opened.order),
        "shape": shape._asdict(),
        "epoch": position.epoch,
        "history": [list(segment) for segment in position.history],
        "step": position.step,
    }


def load_state(state: Any, shape: Shape, opened: Opened) -> Address:
    """The position that a state stands for on a stream of this shape."""
    try:
        if integer("version", state["version"], 1) > STATE_VERSION:
            raise StateError(f"the state has version {state['version']}; upgrade feedline to load it")
        _check_same_order(state, opened)
        saved_shape = Shape(*(integer(name, state["shape"][name], 1) for name in Shape._fields))
        history = tuple(_segment(*segment) for segment in state["history"])
        epoch, step = integer("epoch", state["epoch"]), integer("step", state["step"])
        taken = integer("the steps since its history", step - sum(segment[3] for segment in history))
    except (KeyError, TypeError, IndexError, AttributeError, UsageError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise StateError(f"this is not what a stream's state_dict() returns: {cause}") from None
    if saved_shape != shape and taken:
        history = (*history, (*saved_shape, taken))
    return Address(epoch, history, step)


def _segment(world_size: int, nodes: int, batch_size: int, steps: int) -> tuple[int, int, int, int]:
    a, b, c, d = (
        integer("each number in history", value, 1) for value in (world_size, nodes, batch_size, steps)
    )
    return a, b, c, d


def _shown(order: Mapping[str, Any], name: str) -> str:
    return repr(order.get(name, False if name == "draft" else None))


def _check_same_order(state: Mapping[str, Any], opened: Opened) -> None:
    if state["fingerprint"] != opened.fingerprint:
        raise StateError(
            f"the state is from other data: its dataset's fingerprint is {state['fingerprint']!r} and this "
            f"one's is {opened.fingerprint!r}; serve the original, or go on with set_epoch() instead"
        )
    saved, current = comparable_order(state["order"]), opened.order
    differences = [
        f"{name} was {_shown(saved, name)} and is {_shown(current, name)}"
        for name in {**current, **saved}
        if saved.get(name) != current.get(name)
    ]
    if differences:
        raise StateError(
            f"the state is from another order: {'; '.join(differences)}. "
            "Open the stream as it was, or go on with set_epoch() instead"
        )
