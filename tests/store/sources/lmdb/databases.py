"""Databases as other people's tools write them, made with no code of feedline's."""

import struct

import lmdb


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def datum(shape=None, data=None, label=None, floats=(), encoded=False, labels=()):
    message = b"".join(
        bytes([tag]) + varint(length) for tag, length in zip((8, 16, 24), shape or (), strict=False)
    )
    message += b"" if data is None else b"\x22" + varint(len(data)) + data
    message += b"" if label is None else b"\x28" + varint(label)
    message += b"".join(b"\x35" + struct.pack("<f", value) for value in floats)
    message += b"\x38\x01" if encoded else b""
    return message + b"".join(b"\x40" + varint(value) for value in labels)


def write_database(path, entries, *, single_file=False, engine=0):
    options = {"subdir": not single_file, "lock": False, "map_size": 1 << 30, "lib_version": engine}
    with lmdb.open(str(path), **options) as environment, environment.begin(write=True) as transaction:
        for key, value in entries.items():
            transaction.put(key.encode(), value)
    return path
