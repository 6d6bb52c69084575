"""Which field each column is. Serving and packing both go by this."""

from typing import Any

import pyarrow as pa

from ...schema import make_field
from .column_types import innermost, is_file, is_integer, is_list, is_number, is_text
from .survey import Survey
from .values import Column


def feature_of(feature: Any) -> dict[str, Any]:
    """Hugging Face's description of a column or, for a list, of its items."""
    if isinstance(feature, list) and len(feature) == 1:
        return feature_of(feature[0])
    if not isinstance(feature, dict) or "_type" not in feature:
        return {}
    return feature_of(feature["feature"]) if "feature" in feature else feature


def _of_files(name: str, kind: pa.DataType, feature: dict[str, Any], survey: Survey) -> Column | None:
    many = is_list(kind)
    if not is_file(item := kind.value_type if many else kind):
        return None
    is_unknown_pair = pa.types.is_struct(item) and not feature and not survey.images
    if feature.get("_type") == "Image" or any(survey.images) or is_unknown_pair:
        return Column(make_field(name, "image", many=many), "files")
    if many or (survey.images and not survey.has_bytes):
        return None
    return Column(make_field(name, "array", dtype="u1", shape=(None,)), "files")


def _of_number(name: str, kind: pa.DataType, survey: Survey) -> Column:
    # A null is -1 only where no value is negative, and NaN only where a float holds every value.
    if not is_integer(kind):
        return Column(make_field(name, "float"), "number")
    if survey.greatest < 2**63 and not (survey.nulls and survey.least < 0):
        return Column(make_field(name, "int"), "number")
    if max(survey.greatest, -survey.least) <= 2**53:
        return Column(make_field(name, "float"), "number")
    return Column(make_field(name, "text"), "text")


def _of_arrays(name: str, kind: pa.DataType, survey: Survey) -> Column | None:
    """None unless the lists differ in their first length alone."""
    item = innermost(kind)
    if not is_number(item) or survey.has_null_lists or (survey.has_null_items and is_integer(item)):
        return None
    shape: list[int | None] = []
    while is_list(kind):
        least, greatest = survey.lengths.get(len(shape), (0, 0))
        shape.append(least if least == greatest > 0 else None)
        kind = kind.value_type
    if None in shape[1:] or len(shape) > 16:
        return None
    dtype = pa.array([], item).to_numpy(zero_copy_only=False).dtype
    field = make_field(name, "array", dtype=dtype, shape=shape)
    is_verbatim = not (survey.nulls or survey.has_null_items or pa.types.is_boolean(item))
    return Column(field, "spans" if field.storage == "cells" and is_verbatim else "arrays")


def column_for(name: str, kind: pa.DataType, feature: dict[str, Any], survey: Survey) -> Column:
    if column := _of_files(name, kind, feature, survey):
        return column
    if is_number(kind):
        if feature.get("_type") == "ClassLabel" and is_integer(kind) and survey.greatest < 2**63:
            return Column(make_field(name, "int"), "number")  # -1 is its own word for none
        return _of_number(name, kind, survey)
    if is_list(kind) and is_text(kind.value_type):
        return Column(make_field(name, "text", many=True), "texts")
    if is_list(kind) and (column := _of_arrays(name, kind, survey)):
        return column
    is_printable = pa.types.is_temporal(kind) and not pa.types.is_interval(kind)
    is_printable |= is_text(kind) or pa.types.is_decimal(kind)
    return Column(make_field(name, "text"), "text" if is_printable else "json")


def null_note(column: Column, survey: Survey) -> str | None:
    if not survey.nulls or column.field.kind == "image":
        return None
    field = column.field
    stand_in = "empty" if field.many else {"int": "-1", "float": "NaN"}.get(field.kind, "empty")
    more = f" and {survey.nulls - 1:,} more" * (survey.nulls > 1)
    return f"{survey.first_null}{more}: {field.name!r} is null, and is given as {stand_in}"
