"""feedline shards."""

from pathlib import Path

import click

from feedline_daemon.common.sizes import human_bytes
from feedline_daemon.store.sources.options import SourceOptions

from .console import console, say, say_json, shorten, table
from .options import DATASET, Size, json_flag, source_flags


@click.command(context_settings={"show_default": True})
@click.argument("path", type=DATASET)
@click.option(
    "--nodes", type=click.IntRange(1, 1 << 16), required=True, help="The number of trainer machines."
)
@click.option(
    "--partition", type=click.Choice(["rotate", "pinned"]), default="rotate", help="As the stream's."
)
@click.option("--seed", type=int, default=0, help="As the stream's.")
@click.option("--epoch", type=click.IntRange(0), default=0)
@click.option("--shuffle/--no-shuffle", default=True, help="As the stream's.")
@click.option("--chunk-bytes", type=Size(), help="As the stream's, if it sets it.")
@click.option("--node", type=click.IntRange(0), help="Show this node alone.")
@click.option("--files", is_flag=True, help="List the files that --node needs, for `rsync --files-from`.")
@json_flag
@source_flags
def shards(
    path: Path | str,
    nodes: int,
    partition: str,
    seed: int,
    epoch: int,
    shuffle: bool,
    chunk_bytes: int | None,
    node: int | None,
    files: bool,
    as_json: bool,
    source_options: SourceOptions,
) -> None:
    """Show the shards, records and bytes that each node reads in an epoch."""
    from feedline_daemon.inspection import assignment
    from feedline_daemon.plan.shuffle import ChunkShuffle, chunking
    from feedline_daemon.store.opening import open_store

    if files and (node is None or as_json):
        raise click.UsageError(
            "--files lists one node's files as plain lines, so it needs --node and no --json"
        )
    if node is not None and node >= nodes:
        raise click.UsageError(f"--node must be from 0 to {nodes - 1}")
    store = open_store(path, source_options)
    records = store.manifest.records
    sizes = chunking(records, store.manifest.mean_record_bytes, chunk_bytes, None, store.manifest.shuffle)
    order = ChunkShuffle(records, shuffle, seed, *sizes, pinned=partition == "pinned")
    report = assignment.describe(store, order, epoch, nodes)
    if node is not None:
        report["nodes"] = report["nodes"][node : node + 1]
    for warning in report["warnings"]:
        say(f"warning: {warning}", err=True)
    if files:
        if partition == "rotate" and shuffle:
            say("note: under --partition rotate, these files serve this epoch alone", err=True)
        for name in assignment.files_of(store, report["nodes"][0]):
            say(name)
    elif as_json:
        say_json(report)
    else:
        rows = [
            (each["node"], each["records"], human_bytes(each["bytes"]), shorten(each["shards"]))
            for each in report["nodes"]
        ]
        console().print(table(["node", "records", "bytes", "shards"], rows))
