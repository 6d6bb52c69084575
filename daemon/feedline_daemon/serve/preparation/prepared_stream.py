"""From a client's spec to what is needed to make its batches, with every check that can be made early."""

import dataclasses
import os
from collections.abc import Hashable
from dataclasses import dataclass

import msgspec
import numpy as np

from feedline import UsageError, samplers
from feedline.protocol import encoding
from feedline.protocol.code import refuse
from feedline.protocol.encoding import Message
from feedline.protocol.spec import Spec
from feedline_daemon.common.suggestions import unknown
from feedline_daemon.ipc import messages
from feedline_daemon.plan.rank_plan import Plan
from feedline_daemon.plan.shuffle import ChunkShuffle
from feedline_daemon.store.joined_manifest import LABEL
from feedline_daemon.transform.program import Program, compile

from ..catalog import ServedDataset
from ..scheduling.jobs import StreamQueue
from ..scheduling.resources import Resource
from ..settings import Settings
from . import notes
from .chosen import Chosen, Served, shortened
from .planner import Planner
from .read_ahead import RemoteReading, remote_store

# A value in a segment gets this much more room than the mean, and some for its length.
_SEGMENT_MARGIN, _LENGTH_BYTES = 1.25, 16


@dataclass(frozen=True)
class PreparedStream:
    chosen: Chosen
    spec: Spec
    # Equal for the streams that get the same batches.
    sharing_key: Hashable
    plan: Plan
    plans_slowly: bool
    order: Message
    counts: dict[str, int]
    queue: StreamQueue
    # A lower bound, where the size of the images is not known before they are read.
    batch_bytes: int
    assignment: ChunkShuffle | None
    notes: list[str]
    roles: dict[str, str]


def prepare(chosen: Chosen, given: Message, settings: Settings) -> PreparedStream:
    served, spec = chosen.served, Spec.from_wire(given)
    chosen.check_fields(spec.fields)
    program = compile(spec, served.manifest.schema, dataset=served.name, max_pixels=settings.max_pixels)
    chosen.check_orientation(program.fields, exif=spec.exif)
    for op in program.code_ops:
        if op.code and not (settings.code_folder and os.path.isfile(f"{settings.code_folder}/{op.code}")):
            refuse(repr(op.name), None)
        if not op.code and op.name not in settings.ops:
            raise UsageError(
                f"{unknown('registered op', op.name, settings.ops)}. Register it under [ops] in the daemon's "
                "config, or with ops= in local()"
            )
    reads_shards = any(field.storage == "cells" for field in program.fields)
    store = remote_store(chosen)
    remote = RemoteReading(store, spec, _record_bytes(served, program)) if store else None
    planner = Planner(chosen, spec, reads_shards, remote)
    plan = planner.plan()
    if taken := set(planner.added_fields).intersection(field.name for field in program.fields):
        raise UsageError(
            f"the sampler adds a field {taken.pop()!r}; leave the dataset's own out with fields="
        )
    python_path = list(map(os.fsencode, settings.python_path))
    dataset = (
        served.resource
        if isinstance(served, ServedDataset)
        else Resource(messages.DatasetDefinition(served.store.reference()))
    )
    stream = messages.StreamDefinition(
        dataset.id,
        program.reference,
        msgspec.msgpack.encode((program.fields, program.picks)),
        planner.added_fields,
        settings.ops,
        python_path,
        os.fsencode(settings.code_folder or ""),
    )
    stored, made = _sample_bytes(served, program, planner.width)
    queue = StreamQueue(
        dataset,
        Resource(stream),
        program.needs_decoder,
        program.fixed_layout and not spec.collate and not isinstance(spec.sampler, samplers.Buckets),
        max(1, stored),
        tuple(dict.fromkeys(op.name for op in program.code_ops)),
        has_batch_stage=program.batch_stage is not None or spec.collate == "pad",
        owns_dataset=bool(chosen.choice.members),
        pads=spec.collate == "pad",
    )
    # The sampler as the client wrote it, since a released client compares that with its saved state.
    order = planner.order | ({"sampler": given["sampler"]} if spec.sampler else {})
    order |= _declared(spec)
    options = encoding.pack(dataclasses.replace(spec, prefetch=None).to_wire())
    sharing_key = served, options, chosen.choice.cuts, chosen.choice.shares
    remarks = notes.label_notes(chosen) if any(field.name == LABEL for field in program.fields) else []
    remarks += planner.notes
    remarks += notes.mask_notes(chosen, program.fields) + program.roles.notes(spec, program.fields)
    remarks += notes.keypoint_notes(program.roles, spec, served.name)
    if planner.item_order and not spec.replacement:
        remarks += notes.shuffle_notes(chosen, planner.item_order, planner.population)
    return PreparedStream(
        chosen,
        spec,
        sharing_key,
        plan,
        planner.is_slow,
        order,
        planner.counts,
        queue,
        planner.batch_samples * made,
        planner.assignment,
        remarks,
        _roles(program),
    )


def _declared(spec: Spec) -> Message:
    """For a saved state, since a run that resumed without these would get other labels or pixels."""
    given = {"roles": spec.roles, "keypoint_pairs": spec.keypoint_pairs}
    declared: Message = {name: shortened(str(value)) for name, value in given.items() if value is not None}
    return declared | ({"draft": True} if spec.draft else {})


def _roles(program: Program) -> dict[str, str]:
    if not any(field.role for field in program.fields):
        return {}
    return {
        field.name: field.role or "image" for field in program.fields if field.role or field.kind == "image"
    }


def _record_bytes(served: Served, program: Program) -> int:
    """What is read of a mean record."""
    described = served.manifest
    has_images = any(field.kind == "image" for field in program.fields)
    read = (
        sum(described.field_bytes[field.name] for field in program.fields) + has_images * described.seek_bytes
    )
    return max(1, read // described.records)


def _sample_bytes(served: Served, program: Program, records: int) -> tuple[int, int]:
    """Of a mean sample with this many records: as it is stored, and in a slot."""
    stored = made = 0
    for field in program.fields:
        count = 1 if field.name in program.picks else records
        mean = served.manifest.field_bytes[field.name] // served.manifest.records
        stored += count * mean
        if field.kind == "image":
            made += count * sum(output.sample_bytes for output in program.outputs if output.field is field)
        elif program.batch_stage and field.name == program.batch_stage.label:
            made += count * program.batch_stage.classes * np.float32().itemsize
        else:
            made += count * (mean if field.is_regular else int(_SEGMENT_MARGIN * mean) + _LENGTH_BYTES)
    return stored, made
