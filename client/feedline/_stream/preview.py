"""One batch as a contact sheet: which rows are drawn, and what is written under them."""

import functools
import itertools
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import contact_sheet
from .._transport.deliveries import Delivery
from ..marks import class_name
from ..ops.mixing import Mixing
from ..protocol.address import Address
from ..protocol.answers import BatchHeader, Described
from ..protocol.choice import SOURCE, Choice
from ..protocol.errors import UsageError
from ..protocol.spec import Spec
from .batch import Batch
from .pictures import Picture, image_fields, pictures

_MOST_ROWS, _MOST_PICTURES, _MOST_IN_A_ROW = 64, 256, 32
_MOST_CLASSES, _LEAST_SHARE = 3, 0.005


def write_preview(
    path: str | os.PathLike[str],
    choice: Choice,
    spec: Spec,
    dataset: Described,
    roles: Mapping[str, str],
    address: Address,
    delivery: Delivery,
) -> None:
    batch = delivery.batch(address, consume=False)
    delivered = {f"{view}.{name}": role for view in spec.named_views for name, role in roles.items()}
    delivered |= roles
    fields = image_fields(batch, spec, dataset.fields, delivered)
    alerts, count = _alerts(delivery.header), len(batch.valid)
    label = next((op.field for op in spec.every_op if isinstance(op, Mixing)), "label")
    classes = dataset.classes if label == "label" else None
    rows: dict[int, list[Picture]] = {}
    for row in _by_priority(count, alerts):
        found = (each for key, ops in fields.items() for each in pictures(key, batch[key][row], ops, spec))
        rows[row] = list(itertools.islice(found, _MOST_IN_A_ROW + 1))
        if sum(map(len, rows.values())) >= _MOST_PICTURES:
            break
    if not any(rows.values()):
        raise UsageError(f"there is no image to preview in {batch!r}")
    tiles = []
    for row, drawn in sorted(rows.items()):
        lines = _caption(batch, row, label, classes or ()) + _source(batch, row, choice)
        tile, shown = _tile(drawn, lines, alerts.get(row, "")), drawn[:_MOST_IN_A_ROW]
        names, samples = [each.field for each in shown], [_sample(batch, row, each, roles) for each in shown]
        tiles.append(contact_sheet.annotated(tile, names, samples, delivered, dataset.classes or ()))
    contact_sheet.write(path, tiles, _heading(choice.label, batch, rows))


def _sample(batch: Batch, row: int, picture: Picture, roles: Mapping[str, str]) -> dict[str, Any]:
    """The values that follow one picture, under their stored names."""
    sample: dict[str, Any] = {}
    for name, role in roles.items():
        values = batch.get(f"{picture.field}.{name}", batch.get(name))
        if values is not None and role != "image":
            sample[name] = functools.reduce(operator.getitem, picture.place, values[row])
    return sample


def _alerts(header: BatchHeader) -> dict[int, str]:
    """For the rows that are not valid. Those of bad records come first."""
    bad = [each["row"] for each in header.bad if header.valid[each["row"]]]
    alerts = {row: f"bad {_records(header.index[row])}, replaced" for row in bad}
    return alerts | dict.fromkeys(np.flatnonzero(~header.valid).tolist(), "filler")


def _by_priority(count: int, alerts: dict[int, str]) -> list[int]:
    """The first rows, but a few that are not valid are drawn wherever they lie."""
    rows = dict.fromkeys([0, *itertools.islice(alerts, 4), *range(min(count, _MOST_ROWS))])
    return list(rows)[:_MOST_ROWS]


def _tile(found: list[Picture], lines: list[str], alert: str) -> contact_sheet.Tile:
    shown = found[:_MOST_IN_A_ROW]
    if len(found) > len(shown):
        lines = [*lines, f"only its first {len(shown)} images are drawn"]
    alerts = [alert, "" if all(each.is_finite for each in shown) else "has NaN or infinity"]
    titles = [each.field for each in shown] if len({each.field for each in shown}) > 1 else []
    return contact_sheet.Tile([each.pixels for each in shown], lines, titles, "; ".join(filter(None, alerts)))


def _heading(name: str, batch: Batch, rows: dict[int, list[Picture]]) -> list[str]:
    count, invalid = len(batch.valid), int(np.sum(~batch.valid))
    drawn = f"{len(rows)} of {count:,} rows" if len(rows) < count else f"{count} row{'s' * (count > 1)}"
    lines = [f"{name}: {drawn}" + (f", {invalid:,} not valid" if invalid else ""), repr(batch)]
    if stretched := sorted({each.field for found in rows.values() for each in found if each.is_stretched}):
        lines.append(f"The scale of {', '.join(stretched)} is unknown, so each image is stretched to fit.")
    return lines


def _records(index: np.ndarray) -> str:
    return f"record{'s' * (index.size > 1)} {', '.join(map(str, np.ravel(index)[:_MOST_IN_A_ROW]))}"


def _caption(batch: Batch, row: int, label: str, classes: Sequence[str]) -> list[str]:
    index, field = batch.index[row], next((each for each in (label, "path", "key") if each in batch), None)
    if field is None:
        return [_records(index)]
    values = np.asarray(batch[field][row], None if isinstance(batch[field], np.ndarray) else object)
    if values.ndim == 1 and not index.ndim and _are_weights(values, classes):
        return [*_shares(values, classes), _records(index)]
    names = (class_name(value, classes) for value in values.ravel()[:_MOST_IN_A_ROW].tolist())
    return [", ".join(names), _records(index)]


def _source(batch: Batch, row: int, choice: Choice) -> list[str]:
    names = [member.label for member in choice.members]
    sources = np.ravel(batch[SOURCE][row]).tolist() if names else []
    return [f"of {class_name(each, names)}" for each in dict.fromkeys(sources)]


def _are_weights(values: np.ndarray, classes: Sequence[str]) -> bool:
    """Soft labels, or a 0 or 1 for each class; and not class numbers, or a regression's targets."""
    if values.dtype.kind not in "biuf" or not ((values >= 0) & (values <= 1.001)).all():
        return False
    return len(values) == len(classes) or (values.dtype.kind == "f" and abs(values.sum() - 1) < 1e-3)


def _shares(weights: np.ndarray, classes: Sequence[str]) -> list[str]:
    weights = weights.astype(np.float64)
    # Smoothing gives all other classes the least weight, which says nothing.
    floor = weights.min() * 1.001 if len(weights) > 2 and weights.min() < weights.max() else 0
    top = np.argsort(-weights, kind="stable")[:_MOST_CLASSES].tolist()
    return [
        f"{weights[each]:.0%} {class_name(each, classes)}"
        for each in top
        if weights[each] > max(floor, _LEAST_SHARE)
    ]
