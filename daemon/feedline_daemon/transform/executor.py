"""Running a program on the samples of one part."""

import functools
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from feedline import UsageError, ops
from feedline.protocol.code import Code, Function
from feedline_daemon.common.hashing import derive

from . import image_fields, python_results
from .encoded_images import EncodedImages
from .image_fields import PlannedImages
from .ops.custom import CustomStep
from .pipeline import Pipeline
from .planned import Planned
from .program import Output, Program
from .role_fields import AnnotatedImages, unmoved_masks
from .samples import FieldValues, Samples
from .typed_masks import with_mask_type

_VIEW_DRAWS, _RUN_DRAWS, _NAME_DRAWS = 1 << 32, 1 << 35, 1 << 37

Fields = dict[str, FieldValues]


class Executor:
    """`load` gives the function that is registered under a name."""

    def __init__(self, program: Program, load: Callable[[str], Function]) -> None:
        def step(op: ops.Custom, number: int) -> CustomStep:
            code = op.code or Code(functools.partial(load(op.name), **op.parameters))
            assert isinstance(code, Code)
            annotations = set(program.roles.named("mask", "boxes", "keypoints"))
            return CustomStep(op.name, code, number, program.views or 1, program.ragged, annotations)

        self._program = program
        self._leading = [
            (pipeline, op and step(op, number)) for number, (pipeline, op) in enumerate(program.leading)
        ]

    def run(self, fields: Fields, samples: Samples, keys: np.ndarray, max_bytes: int) -> Fields:
        """Where it can, it leaves images and masks Planned, to be written straight into the batch."""
        program = self._program
        if program.views:
            with_views = (output.name for output in program.outputs if output.views)
            fields = fields | {name: _with_views(fields[name], program.views) for name in with_views}
        fields = self._run_leading(dict(fields), samples, keys)
        for output in program.outputs:
            if output.name != output.field.name and output.name in fields:
                raise UsageError(f"an op has added the field {output.name!r}; give the views another name")
        made = with_mask_type(self._outputs(fields, samples), program.mask_type, samples)
        pipelines = {output.name: output.pipelines[0] for output in program.outputs}
        for step in program.field_steps:
            if _has(made, name := step.op.field, type(step.op).__name__, samples):
                if isinstance(values := made[name].values, PlannedImages):
                    made[name] = made[name].holding(values.rendered(max_bytes))
                made |= step.run(made[name], pipelines.get(name), max_bytes)
        if (stage := program.batch_stage) and _has(made, stage.label, "mixing", samples):
            made[stage.label] = stage.soft_labels(made[stage.label], samples, max_bytes)
        return made

    def _finished(self, name: str, field: FieldValues, samples: Samples, *, mixed: bool = False) -> Fields:
        if isinstance(field.values, PlannedImages) and (field.values.is_finished_by_python or mixed):
            return python_results.fields_of(name, field, samples, stacks=not self._program.collation.mode)
        return {name: field}

    def _run_leading(self, fields: Fields, samples: Samples, keys: np.ndarray) -> Fields:
        sources = {output.field.name for output in self._program.outputs}
        images, targets = [name for name in fields if name in sources], self._program.roles.named("target")
        for number, (pipeline, step) in enumerate(self._leading):
            planned: Fields = {}
            for name in images:
                planned |= self._plan(name, [pipeline], fields[name], fields, samples)
            fields |= {name: _as_arrays(field) for name, field in planned.items()}
            pictures = [name for name in (*images, *targets) if name in fields]
            fields = step.run(fields, set(pictures), samples, keys) if step else fields
            images = [name for name in images if name in fields]
            fields |= {
                name: _encoded_again(fields[name], _RUN_DRAWS + number) for name in pictures if name in fields
            }
        return fields

    def _outputs(self, fields: Fields, samples: Samples) -> Fields:
        """In the order of `fields`. Those that follow named views come after each of them."""
        program, roles = self._program, self._program.roles
        made: dict[str, Fields] = {name: {} for name in fields}
        for output in (output for output in program.outputs if output.field.name in fields):
            own = output.field.name
            for name, field in self._begin(output, fields, samples).items():
                if name == own:
                    made[own] |= self._finished(output.name, field, samples, mixed=output.has_mixed_types)
                elif output.name == own and not (output.views and not program.views):
                    made[name] |= self._finished(name, field, samples)
                else:
                    made[own] |= self._finished(f"{output.name}.{name}", field, samples)
        following = [field for field in roles.fields if field.name in fields]
        if roles.image is None:
            for mask in following:
                given = fields[mask.name]
                planned = unmoved_masks(roles, mask, given, samples, program.max_pixels)
                made[mask.name] = {mask.name: given.holding(planned)}
        elif following and roles.image not in fields:
            raise UsageError(f"an op has removed {roles.image!r}, which {following[0].name!r} follows")
        taken = {field.name for field in following}
        results: Fields = {}
        for name, field in fields.items():
            results |= made[name] or ({} if name in taken else {name: field})
        return results

    def _begin(self, output: Output, fields: Fields, samples: Samples) -> Fields:
        """The output and what follows it, by the names of their stored fields."""
        name, field = output.field.name, fields[output.field.name]
        if output.field.many:
            return {name: field.holding(image_fields.each_list(output.pipelines[0], field, samples))}
        if output.views and not self._program.views:
            keys = derive(field.keys, _NAME_DRAWS + zlib.crc32(output.name.encode()))
            field = _with_views(replace(field, keys=keys), output.views)
        return self._plan(name, output.pipelines, field, fields, samples)

    def _plan(
        self, name: str, pipelines: Sequence[Pipeline], field: FieldValues, fields: Fields, samples: Samples
    ) -> Fields:
        roles = self._program.roles
        if name != roles.image:
            return {name: field.holding(PlannedImages.of(pipelines, field, samples))}
        annotated = AnnotatedImages(roles, pipelines, field, fields, samples)
        return {name: field.holding(annotated.images), **annotated.followers()}


def _has(fields: Fields, name: str, op_name: str, samples: Samples) -> bool:
    """A part with no good sample has not met the user's ops, which may add the field."""
    if name not in fields and len(samples.bad) < len(samples):
        raise UsageError(f"{op_name} works on {name!r}, and the sample has {list(fields)}")
    return name in fields


def _as_arrays(field: FieldValues) -> FieldValues[list]:
    if isinstance(field.values, PlannedImages) and field.values.is_finished_by_python:
        raise UsageError("a Python step before Custom or named views must return an RGB image")
    return field.holding(field.values.each_image()) if isinstance(field.values, Planned) else field


def _with_views(field: FieldValues[EncodedImages], views: int) -> FieldValues[EncodedImages]:
    images = EncodedImages(field.values.data, field.values.spans.repeat(views, axis=0))
    keys = derive(field.keys[:, None], _VIEW_DRAWS + np.arange(views)).ravel()
    return FieldValues(images, (*field.axes, views), field.records.repeat(views), keys)


def _encoded_again(field: FieldValues[list], draws: int) -> FieldValues[EncodedImages]:
    return FieldValues(
        EncodedImages.of_pixels(field.values), field.axes, field.records, derive(field.keys, draws)
    )
