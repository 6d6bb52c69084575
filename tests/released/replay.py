"""A client of protocol 1 in miniature: it sends recorded bytes, and reads the answers without feedline."""

import math

import msgpack
import numpy as np
import zmq

from released.cases import described

# What a released client reads in each answer, without what differs from run to run.
_READ = {
    "dataset": ("records", "fields", "classes", "vocabulary", "fingerprint"),
    "measured": ("steps",),
    "opened": ("steps", "prefetch", "fingerprint", "counts", "order"),
    "batch": ("slot", "shared", "new_memory", "fields", "bad"),
    "error": ("kind",),
}


def _array(_code, data):
    dtype, shape, content = msgpack.unpackb(data)
    return np.frombuffer(content, dtype).reshape(shape)


def _receive(socket, *, pong):
    """A pong may also come unasked."""
    while (answer := msgpack.unpackb(socket.recv(), ext_hook=_array))["type"] == "pong" and not pong:
        pass
    return answer


def _batch_values(socket, answer):
    payload = b""
    while len(payload) < answer["bytes"]:
        payload += b"".join(socket.recv_multipart()[1:])
    values = answer["values"] | answer["batch_values"] | {key: answer[key] for key in ("index", "valid")}
    for name, dtype, shape, offset in answer["arrays"]:
        values[name] = np.frombuffer(payload, dtype, math.prod(shape), offset).reshape(shape)
    return {name: described(value) for name, value in values.items()}


def answers_to(endpoint, requests):
    """Each request of one connection waits for the answer to the one before."""
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.rcvtimeo, socket.linger = 60_000, 0
        socket.connect(endpoint)
        for request in requests:
            socket.send(request)
            if (kind := msgpack.unpackb(request)["type"]) == "cancel":
                continue
            answer = _receive(socket, pong=kind == "ping")
            read = {key: answer[key] for key in ("type", *_READ.get(answer["type"], ()))}
            yield read | ({"values": _batch_values(socket, answer)} if answer["type"] == "batch" else {})
