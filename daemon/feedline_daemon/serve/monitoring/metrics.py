"""The status, as Prometheus metrics."""

import contextlib
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from feedline import DaemonError
from feedline.protocol.encoding import Message
from feedline_daemon.common.terminal import printable

# For each list in the status: the keys that label a row, and its metrics as (name, key, help).
_STREAM_METRICS = [
    ("stream_samples_total", "samples", "Samples made."),
    ("stream_waiting_seconds_total", "waiting_seconds", "Time that the trainer waited for batches."),
    ("stream_bad_records_total", "bad_records", "Bad records met."),
    ("stream_epoch", "epoch", "The epoch of the last batch made."),
    ("stream_step", "step", "The step of the last batch made."),
]
_WORKER_METRICS = [
    ("worker_load", "load", "The share of the last seconds in which it had work."),
    ("worker_restarts_total", "restarts", "Times that it was replaced."),
]
_OBJECT_STORE_METRICS = [
    ("object_store_bytes_total", "bytes", "Bytes downloaded."),
    ("object_store_requests_total", "requests", "Requests made, with retries."),
    ("object_store_retries_total", "retries", "Requests that failed and were made again."),
    ("object_store_cache_hits_total", "cache_hits", "Ranges that were in the cache when they were needed."),
    ("object_store_cache_misses_total", "cache_misses", "Ranges that were waited for."),
    ("object_store_in_flight", "in_flight", "Downloads under way."),
    ("object_store_queued_bytes", "queued_bytes", "Bytes that are still to be read ahead."),
]
_BOTTLENECKS = ("disk", "object store", "decoding", "network", "trainer", "idle")


def _family(name: str, text: str, labels: list[str], rows: list[tuple[list[object], float]]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"feedline_{name}", text, labels=labels)
    for values, number in rows:
        family.add_metric([printable(str(value)) for value in values], number)
    return family


class Metrics(Collector):
    """Scrapes come in other threads, so they read the last status that the loop left here."""

    def __init__(self, host: str, port: int, cleanup: contextlib.ExitStack) -> None:
        self.status: Message | None = None
        registry = CollectorRegistry()
        registry.register(self)
        try:
            server, _ = start_http_server(port, host, registry)
        except OSError as error:
            raise DaemonError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
        cleanup.callback(server.server_close)
        self.url = f"http://{host}:{server.server_port}/metrics"

    def collect(self) -> Iterator[Metric]:
        if (status := self.status) is None:
            return
        yield _family(
            "healthy", "1 unless `feedline status` reports a problem.", [], [([], status["healthy"])]
        )
        current = [([name], float(name == status["bottleneck"])) for name in _BOTTLENECKS]
        yield _family("bottleneck", "1 for what limits the trainers.", ["cause"], current)  # type: ignore[arg-type]
        memory = [([kind.removesuffix("_bytes")], size) for kind, size in status["memory"].items()]
        yield _family("memory_bytes", "Memory, by kind.", ["kind"], memory)
        for name, key, text in _STREAM_METRICS:
            rows = [([each["dataset"], each["rank"], each["id"]], each[key]) for each in status["streams"]]
            yield _family(name, text, ["dataset", "rank", "stream"], rows)
        for name, key, text in _OBJECT_STORE_METRICS if status["object_store"] else ():
            yield _family(name, text, [], [([], status["object_store"][key])])
        for name, key, text in _WORKER_METRICS:
            rows = [([each["role"], seat], each[key]) for seat, each in enumerate(status["workers"])]
            yield _family(name, text, ["role", "seat"], rows)
