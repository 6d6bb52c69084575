"""The benchmarks run, refuse work that was not done, and report what they measured."""

import importlib
import json
import re
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from project.bench.sizes import RECORDS

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def test_a_first_epoch_starts_with_an_empty_cache_and_indexes_every_copy(benchmarks, photos, tmp_path):
    corpus = benchmarks.corpus.prepare_in_place(photos, 256, tmp_path, deadline=60)
    with pytest.raises(benchmarks.BenchmarkError, match="left 0 seek indexes, where 256 were due"):
        benchmarks.trial.check_indexed(corpus, "folder")
    (stale := corpus.cache("folder") / "stale").mkdir(parents=True)
    options = "--records 256 --rounds 1 --later-rounds 1 --seconds 0.1 --no-peers --work"
    outcome = CliRunner().invoke(
        benchmarks.in_place.main, [str(photos[0].parent), *options.split(), str(tmp_path)]
    )
    assert outcome.exit_code == 0 and not stale.exists(), outcome.output
    counts = re.search(r"(\d+) seek indexes for the folder, and (\d+) for the tars", outcome.stdout).groups()
    # Two decoders that meet an image at the same moment both keep its index.
    assert all(256 <= int(count) < 300 for count in counts), counts
    assert outcome.stdout.count("×** feedline (") == 2


@pytest.mark.usefixtures("own_shared_daemon")
def test_the_loader_is_timed_against_a_stream_and_torch(benchmarks, photos, tmp_path, monkeypatch):
    loader = importlib.import_module("benchmarks.loader")
    for module in (loader, benchmarks.streaming):
        monkeypatch.setattr(module, "BATCH_SIZE", 4)
    monkeypatch.setattr(loader, "_wait_until_idle", lambda: None)
    options = f"--records {RECORDS} --rounds 1 --work"
    outcome = CliRunner().invoke(loader.main, [str(photos[0].parent), *options.split(), str(tmp_path)])
    assert outcome.exit_code == 0, outcome.output
    assert outcome.stdout.count("round by round") == 3 and "| torch's DataLoader |" in outcome.stdout


def test_records_that_repeat_or_come_in_order_are_refused(benchmarks):
    for labels, complaint in ((np.arange(500), "not shuffled"), (np.arange(500) * 7 % 100, "only 100")):
        with pytest.raises(benchmarks.BenchmarkError, match=complaint):
            benchmarks.trial.check_shuffled(labels, 1000)


def test_every_benchmark_can_be_started(benchmarks):
    for name in benchmarks.__main__._OTHERS:
        assert (
            CliRunner().invoke(importlib.import_module(f"benchmarks.{name}").main, ["--help"]).exit_code == 0
        )


def test_a_failed_trial_says_why(benchmarks, tmp_path):
    settings = benchmarks.contestants.Settings(1, "packed")
    trial = benchmarks.trial.Trial("nobody", settings, "train", str(tmp_path), RECORDS, 0.1)
    with (
        closing(benchmarks.trial_process.TrialProcess(60)) as process,
        pytest.raises(benchmarks.BenchmarkError, match="nobody"),
    ):
        process.measure(trial)


def test_the_command_times_a_workload_and_draws_it(benchmarks, photos, tmp_path):
    options = "--workload reencoded --only feedline --records 256 --rounds 1 --seconds 0.1 --json"
    files = ["--chart", str(tmp_path / "chart.svg"), "--resume", str(tmp_path / "results")]
    arguments = [str(photos[0].parent), *options.split(), *files]
    outcome = CliRunner().invoke(benchmarks.__main__.photos_command, arguments)
    assert outcome.exit_code == 0, outcome.output
    (timing,) = json.loads(outcome.stdout)["results"]["feedline"]["rounds"]
    assert timing["seconds"] >= 0.1 and timing["images"] > 0
    assert "feedline" in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
    resumed = CliRunner().invoke(benchmarks.__main__.photos_command, arguments)
    assert json.loads(resumed.stdout) == json.loads(outcome.stdout)


def test_a_peer_is_tuned_once_for_workloads_alike(benchmarks, corpus, tmp_path):
    class Processes:
        def measure(self, trial):
            tried.append((trial.workload, trial.settings.storage, trial.settings.workers))
            return benchmarks.trial.Timing(110 if trial.settings.storage == "files" else 100, 1, 1)

    tried = []
    for name, machine in (("train", "one"), ("train", "one"), ("web", "one"), ("web", "another")):
        tuned = benchmarks.tuned.TunedSettings(tmp_path, machine)
        contest = benchmarks.runner.Contest(name, corpus, 2, 0, 1, True, 60)
        tuned.keep(name, results := benchmarks.runner.run(contest, ["opencv"], tuned.of(name), Processes()))
        assert results["opencv"].settings == benchmarks.contestants.Settings(2, "files")
    trials = [("lmdb", 2), ("files", 2), ("files", 3)]
    assert tried == [(name, *trial) for name in ("train", "web") for trial in trials]


def test_the_supervisor_serves_real_clients_from_simulated_workers(benchmarks, tmp_path, monkeypatch):
    supervisor = importlib.import_module("benchmarks.supervisor")
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "cache"))
    database = supervisor.startup.indexed_database(2048, tmp_path)
    assert supervisor._time(database, supervisor._Case(3, 1), (3e-5, 3e-4), 2, 0.1).images_per_second > 0


def test_the_report_compares_with_the_fastest_peer_and_the_fastest_data_loader(benchmarks, pixel_corpus):
    runner, settings = benchmarks.runner, benchmarks.contestants.Settings(2, "memory")
    rates = {"feedline": [600, 900, 1200], "pillow": [50] * 3, "numpy": [100] * 3, "dali": [300, 450, 200]}
    results = {
        name: runner.Result(settings, rounds=[benchmarks.trial.Timing(rate, 1, 2) for rate in rounds])
        for name, rounds in rates.items()
    }
    results["ffcv"] = runner.Result(settings, missing=["ffcv"])
    report = benchmarks.report.Report(runner.Contest("tiny", pixel_corpus, 2, 3, 1, True, 60), "", results)
    text = benchmarks.report.as_markdown(report)
    assert "**3.00×** that of the fastest peer, DALI on CPU (2.00× to 6.00×" in text
    assert "**9.00×** that of the fastest DataLoader, DataLoader + numpy" in text
    assert "| FFCV | not installed: ffcv |" in text
    drawn = set(ElementTree.fromstring(benchmarks.chart.as_svg([report], "<A & B>")).itertext())
    assert {"<A & B>.", "FFCV", "not installed", "tiny: 3.0× the fastest peer, 9.0× any DataLoader"} <= drawn


def test_a_profile_puts_each_function_of_the_kernel_in_its_stage(benchmarks):
    stages = importlib.import_module("benchmarks.stages")._kernel_stages()
    if not stages:
        pytest.skip("this Python builds extensions without debugging information")
    wanted = {"compute_pair_taps": "resize", "transform_blocks": "IDCT", "load_tables": "Huffman decoding"}
    assert {name: stages[name].removeprefix("decoder: ") for name in wanted} == wanted
