"""What a user should hear once about a stream that works, but perhaps not as they hope."""

import contextlib
import functools
from collections.abc import Sequence

import numpy as np

from feedline import DatasetError
from feedline.protocol.spec import Spec
from feedline_daemon.plan.mixture import Mixture
from feedline_daemon.plan.population import Population
from feedline_daemon.plan.sample_orders import ItemOrder
from feedline_daemon.plan.shuffle import DEFAULTS, ChunkShuffle
from feedline_daemon.store.joined_manifest import LABEL
from feedline_daemon.store.references import reopen
from feedline_daemon.store.schema import Field
from feedline_daemon.transform import undeclared_masks
from feedline_daemon.transform.roles import Roles

from ..catalog import ServedDataset
from .chosen import Chosen

_FINE_BYTES, _FINE_WINDOW = DEFAULTS["fine"]
_SAMPLED_RUNS, _RUN_RECORDS = 32, 256


def _is_sorted_by_class(served: ServedDataset) -> bool:
    """Whether neighbours share their label far more often than by chance, in a few runs of them."""
    field, records = served.manifest.field(LABEL), served.manifest.records
    if not field or field.kind != "int" or field.many or records < 2:
        return False
    starts = np.linspace(0, max(records - _RUN_RECORDS, 0), _SAMPLED_RUNS, dtype=np.int64)
    sampled = np.unique(starts[:, None] + np.arange(min(records, _RUN_RECORDS)))
    labels = np.zeros(len(sampled), field.dtype)
    reopen(served.store.reference()).read_array(field, sampled, labels, {})
    by_chance = np.square(np.unique(labels, return_counts=True)[1] / len(labels)).sum()
    return bool(np.mean(labels[1:] == labels[:-1]) > (1 + by_chance) / 2)


def _mixes_few_chunks(order: ChunkShuffle | None) -> bool:
    if order is None or not order.shuffle or order.chunk == 1:
        return False
    return order.window < min(order.length, _FINE_WINDOW * order.chunk)


def _keeps_stored_order(population: Population) -> bool:
    """A subset may have been shuffled already. Its start tells."""
    first = population.records_of(np.arange(min(len(population), _FINE_WINDOW)))
    return bool(np.sum(np.diff(first) < 0) * 4 < len(first))


def shuffle_notes(chosen: Chosen, order: ItemOrder, population: Population) -> list[str]:
    if not _keeps_stored_order(population):
        return []
    orders = order.orders if isinstance(order, Mixture) else [order] * len(chosen.datasets)
    notes = []
    for served, own in zip(chosen.datasets, orders, strict=True):
        with contextlib.suppress(DatasetError):  # which a stream that needs the labels will meet itself
            is_sorted = functools.partial(_is_sorted_by_class, served)
            if _mixes_few_chunks(own) and served.selector.once("sorted by class", is_sorted):
                notes.append(
                    f"{served.name!r} is large and sorted by class, so shuffling it by chunks puts fewer "
                    "classes in a batch than a full shuffle, and can cost accuracy. Pack it with --shuffle, "
                    f"or pass chunk_bytes={_FINE_BYTES >> 10} << 10, shuffle_window={_FINE_WINDOW}"
                )
    return notes


def _looks_like_masks(served: ServedDataset, field: Field) -> bool:
    """Through a store of its own, since the supervisor keeps no file mapped."""
    return undeclared_masks.looks_like_masks(reopen(served.store.reference()), field)


def mask_notes(chosen: Chosen, fields: Sequence[Field]) -> list[str]:
    """`fields` are the stream's, with the roles that it gives them."""
    plain, notes = {field.name for field in fields if not field.role}, {}
    for served in chosen.datasets:
        for field in undeclared_masks.candidates(served.manifest.schema):
            with contextlib.suppress(DatasetError):  # which the stream will meet itself
                look = functools.partial(_looks_like_masks, served, field)
                if field.name in plain and served.selector.once(("masks", field.name), look):
                    notes[field.name] = undeclared_masks.note(field, served.name)
    return list(notes.values())


def keypoint_notes(roles: Roles, spec: Spec, dataset: str) -> list[str]:
    """Other skeletons have 17 points too, such as that of Human3.6M."""
    return [
        f"{field.name!r} of {dataset!r} has 17 points and no keypoint_pairs, so a flip swaps them as those "
        "of COCO's person; if they are others, open the stream with keypoint_pairs="
        for field in roles.fields
        if roles.schema.assumes_coco_pairs(field) and any(op.mirrors for op in spec.every_op)
    ]


def label_notes(chosen: Chosen) -> list[str]:
    """For a stream that has the labels."""
    if not chosen.served.manifest.classes:
        return []
    return [
        f"{served.name!r} has no class names, so its labels are taken to count the classes of the others in "
        f"{chosen.served.name!r}"
        for served in chosen.datasets
        if not served.manifest.classes
    ]
