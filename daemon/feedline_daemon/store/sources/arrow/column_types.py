"""Questions about Arrow's types."""

from collections.abc import Iterator

import pyarrow as pa
from pyarrow import types


def is_list(kind: pa.DataType) -> bool:
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def is_integer(kind: pa.DataType) -> bool:
    return types.is_integer(kind) or types.is_boolean(kind)


def is_number(kind: pa.DataType) -> bool:
    return is_integer(kind) or types.is_floating(kind)


def is_text(kind: pa.DataType) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def is_binary(kind: pa.DataType) -> bool:
    return str(kind) in ("binary", "large_binary", "binary_view") or types.is_fixed_size_binary(kind)


def is_file(kind: pa.DataType) -> bool:
    """Bytes, or Hugging Face's pair of `bytes` and `path`, of which a writer may have left one untyped."""
    if not types.is_struct(kind):
        return is_binary(kind)
    children = {child.name: child.type for child in kind}
    data, path = children.get("bytes"), children.get("path", pa.null())
    if data is None or len(children) != kind.num_fields or not children.keys() <= {"bytes", "path"}:
        return False
    return (is_binary(data) or types.is_null(data)) and (is_text(path) or types.is_null(path))


def has_files(kind: pa.DataType) -> bool:
    """At any depth."""
    if isinstance(kind, pa.BaseExtensionType):
        return has_files(kind.storage_type)
    if types.is_dictionary(kind):
        return has_files(kind.value_type)
    return is_file(kind) or any(has_files(kind.field(n).type) for n in range(kind.num_fields))


def innermost(kind: pa.DataType) -> pa.DataType:
    return innermost(kind.value_type) if is_list(kind) else kind


def plain_columns(name: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """The column without its wrappers. A struct with files in it gives a column for each child."""
    if isinstance(array, pa.ExtensionArray):
        yield from plain_columns(name, array.storage)
    elif types.is_dictionary(array.type):
        yield from plain_columns(name, array.dictionary_decode())
    elif types.is_struct(array.type) and has_files(array.type) and not is_file(array.type):
        for child, values in zip(array.type, array.flatten(), strict=True):
            yield from plain_columns(f"{name}.{child.name}", values)
    else:
        yield name, array
