"""From a client's spec to what is needed to make its batches, with every check that can be made early."""

from dataclasses import dataclass

from feedline import UsageError, _op_wire
from feedline._wire import Message

from ..plan import ORDER_VERSION
from ..plan.shuffle import ChunkShuffle, chunking
from ..plan.stream import Plan
from ..store.fields import Field
from ..suggestions import unknown
from .catalog import Served
from .crew import Resource
from .jobs import Lane
from .requests import Spec


@dataclass(frozen=True)
class Recipe:
    plan: Plan
    # All that decides which records a batch holds, besides the data and the shape. Saved state carries it.
    order: Message
    lane: Lane
    field_names: list[str]
    # A lower bound, where the size of the images is not known before they are read.
    batch_bytes: int


def _wanted_fields(served: Served, spec: Spec) -> list[Field]:
    by_name = {field.name: field for field in served.manifest.fields}
    for name in spec.fields or ():
        if name not in by_name:
            raise UsageError(f"dataset {served.name!r}: {unknown('field', name, by_name)}")
    return [by_name[name] for name in dict.fromkeys(by_name if spec.fields is None else spec.fields)]


def plan_for(served: Served, spec: Spec) -> tuple[Plan, Message]:
    described = served.manifest
    chunk, window = chunking(
        described.records, described.mean_record_bytes, spec.chunk_bytes, spec.shuffle_window
    )
    shuffle = ChunkShuffle(
        described.records, spec.shuffle, spec.seed, chunk, window, spec.partition == "pinned"
    )
    order: Message = {"version": ORDER_VERSION, "shuffle": spec.shuffle, "seed": spec.seed, "last": spec.last}
    if spec.shuffle:
        order |= {"partition": spec.partition, "chunk_records": chunk, "window_records": window}
    return Plan(shuffle, spec.shape, spec.rank, spec.last), order


def prepare(served: Served, spec: Spec, max_pixels: int) -> Recipe:
    fields = _wanted_fields(served, spec)
    ops = _op_wire.from_wire(spec.transform)
    _op_wire.check_color(ops, spec.color)
    images = sum(field.kind == "image" for field in fields)
    if ops and not any(field.kind == "image" for field in served.manifest.fields):
        raise UsageError(
            f"dataset {served.name!r} has no images for the transform to work on, only plain values; "
            "in somebody else's LMDB, the option pixel_order makes images of uint8 arrays"
        )
    size = _op_wire.output_size(ops)
    image_bytes = (
        size[0] * size[1] * (1 if spec.color == "gray" else 3) * _op_wire.output_itemsize(ops) if size else 0
    )
    names = [field.name for field in fields]
    definition = {
        "type": "stream",
        "dataset": served.resource.id,
        "fields": names,
        "image_lists": [field.name for field in fields if field.kind == "image" and field.many],
        "max_pixels": max_pixels,
        **{key: getattr(spec, key) for key in ("transform", "layout", "color", "exif")},
    }
    stored = {name: served.manifest.field_bytes.get(name, 0) // served.manifest.records for name in names}
    lane = Lane(
        served.resource,
        Resource(definition),
        needs_decoder=bool(images),
        fixed_layout=not images or size is not None,
        sample_bytes=max(1, sum(stored.values())),
    )
    sample_bytes = sum(image_bytes if field.kind == "image" else stored[field.name] for field in fields)
    samples = spec.batch_size if spec.last == "pad" else min(spec.batch_size, served.manifest.records)
    return Recipe(*plan_for(served, spec), lane, names, samples * sample_bytes)
