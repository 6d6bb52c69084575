"""Where the CPU time for one image goes, in all the processes of a running stream. It needs Linux's perf."""

import itertools
import os
import re
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import click
import psutil

import feedline
from feedline_daemon.imaging import _kernel

from . import corpus, machine, processes, streaming
from .contestants.feedline_local import labelled_batches
from .workloads import WORKLOADS, Workload

_WARM_BATCHES = 12
_TOOL_SECONDS = 120
_PROFILED = [name for name, workload in WORKLOADS.items() if workload.data == "originals"]
_SAMPLE = re.compile(r"\s*(?P<pid>\d+)\s+[0-9a-f]+ (?P<function>.*) \((?P<library>.*)\)")
# By the first word of a source file's name, so that "idct" has idct.c and idct_avx2.h.
_KERNEL_STAGES = {
    "headers and Huffman tables": ("header", "index", "huffman"),
    "Huffman decoding": ("entropy", "crop"),
    "IDCT": ("idct",),
    "upsampling and colour": ("color",),
    "resize": ("taps", "resize", "filters", "strips"),
    "colour jitter, warps and blur": ("jitter", "warp", "blur"),
    "writing the batch": ("render", "planes", "output", "scratch", "module"),
}


def _kernel_stages() -> dict[str, str]:
    """For each function, by the file that it is in."""
    stages = {file: stage for stage, files in _KERNEL_STAGES.items() for file in files}
    listing = processes.run(["nm", "--line-numbers", _kernel.__file__], _TOOL_SECONDS)
    functions = re.findall(r" [tT] (\S+)\t\S*/([a-z]+)\w*\.[ch]:", listing)
    return {
        function: f"decoder: {stages.get(file, 'the rest of the kernel')}" for function, file in functions
    }


def _profile(
    workload: Workload, prepared: corpus.Corpus, seconds: float, samples: Path
) -> tuple[dict[int, str], dict[int, float]]:
    """Each process's role, and its CPU seconds for an image."""
    prepared.warm("packed")
    with feedline.local({"data": prepared.dataset}) as feed:
        counts = (len(index) for *_, index in labelled_batches(feed, "data", workload))
        sum(itertools.islice(counts, _WARM_BATCHES))
        roles = streaming.daemon_roles(feed) | {os.getpid(): "client"}
        command = ["perf", "record", "--quiet", "--event=cpu-clock", "--freq=997", f"--output={samples}"]
        command += [f"--pid={','.join(map(str, roles))}", "--", "sleep", str(seconds)]
        before = {pid: sum(psutil.Process(pid).cpu_times()[:2]) for pid in roles}
        with subprocess.Popen(command) as perf:
            images, deadline = 0, time.monotonic() + seconds + _TOOL_SECONDS
            while perf.poll() is None and time.monotonic() < deadline:
                images += next(counts)
            perf.kill()
        return roles, {
            pid: (sum(psutil.Process(pid).cpu_times()[:2]) - before[pid]) / images for pid in roles
        }


def _microseconds(samples: Path, roles: dict[int, str], costs: dict[int, float]) -> Counter[str]:
    """A decoder's time is divided as its samples are."""
    script = processes.run(["perf", "script", f"--input={samples}", "--fields=pid,ip,sym,dso"], _TOOL_SECONDS)
    in_kernel, counts = _kernel_stages(), Counter[str]()
    for sample in filter(None, map(_SAMPLE.match, script.splitlines())):
        if roles.get(int(sample["pid"])) == "decoder":
            stage = in_kernel.get(sample["function"]) if sample["library"] == _kernel.__file__ else None
            rest = "OpenCV" if "/cv2/" in sample["library"] else "Python, numpy, libc and system calls"
            counts[stage or f"decoder: {rest}"] += 1
    by_role = Counter[str]()
    for pid, role in roles.items():
        by_role[role] += 1e6 * costs[pid]
    decoding = by_role.pop("decoder")
    return by_role + Counter({stage: decoding * count / counts.total() for stage, count in counts.items()})


@click.command(context_settings={"show_default": True}, help=__doc__)
@streaming.folder_argument
@click.option("--workload", type=click.Choice(_PROFILED), default="train")
@streaming.records_option
@click.option("--seconds", type=click.IntRange(1), default=5, help="The length of a profile.")
@streaming.rounds_option
@streaming.work_option
def main(folder: Path, workload: str, records: int, seconds: int, rounds: int, work: Path | None) -> None:
    if not shutil.which("perf"):
        raise click.ClickException("perf is not installed; Debian has it in linux-perf")
    with streaming.workspace(work) as scratch, streaming.workspace(None) as profiles:
        photos, samples = corpus.find_photos(folder, records), profiles / "perf.data"
        prepared = corpus.prepare(photos, records, scratch, streaming.PACKING_SECONDS)
        taken = [
            _microseconds(samples, *_profile(WORKLOADS[workload], prepared, seconds, samples))
            for _ in range(rounds)
        ]
    click.echo(f"{machine.hardware(len(os.sched_getaffinity(0)))}; {rounds} profiles of {seconds} s.\n")
    click.echo("| Stage | Median CPU µs an image | Min to max |\n|---|---|---|")
    for stage, _ in sum(taken, Counter()).most_common():
        click.echo(f"| {stage} | {streaming.spread([profile[stage] for profile in taken], '.1f')} |")
    click.echo(f"| all | {streaming.spread([profile.total() for profile in taken], '.1f')} |")
