"""What cannot be read names its cause, and never a secret."""

import json
import os
import signal
import time
import urllib.request

import pytest

import feedline
from benchmarks.s3_server import BUCKET, KEY, REGION, SECRET
from feedline import DatasetError, UsageError
from feedline.protocol.urls import as_url
from feedline_daemon import Dataset
from remote.proxy import Proxy, error
from support import Daemon, cli, free_port, wait_until


def refusal(read):
    with pytest.raises(DatasetError) as raised:
        read()
    assert SECRET not in str(raised.value) and KEY not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("s3://bucket/a/b", "s3://bucket/a/b"),
        (" S3://bucket/A b/ ", "s3://bucket/A b"),
        ("s3a://bucket/a/manifest.json", "s3://bucket/a"),
        ("s3:/bucket/split=train", "s3://bucket/split=train"),
        ("s3://bucket/", "s3://bucket"),
        ("gs://bucket/a", "gs://bucket/a"),
        ("data/s3://x", None),
        ("s3", None),
    ],
)
def test_a_url_has_one_spelling(typed, url):
    assert as_url(typed) == url


@pytest.mark.parametrize(
    "typed", ["s3://key:hid/den@bucket/a", "https://host/a?sig=hidden", "s3://hid:9000/a", "s3://"]
)
def test_a_url_with_a_secret_is_refused_without_being_repeated(typed):
    with pytest.raises(UsageError) as raised:
        feedline.local({"train": typed})
    assert "hid" not in str(raised.value)


@pytest.mark.parametrize(
    ("location", "settings", "cause"),
    [
        ("s3://no-bucket/noise", {}, "there is no such bucket"),
        (f"s3://{BUCKET}/nose", {}, "has no manifest.json"),
        (None, {"AWS_SECRET_ACCESS_KEY": SECRET + "x"}, "the secret key is wrong"),
        (None, {"AWS_ACCESS_KEY_ID": KEY + "x"}, "the access key is not known"),
        (None, {"AWS_REGION": "us-west-1"}, "another region; set AWS_REGION"),
        (None, {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}, "the connection is refused"),
        (None, {"AWS_ENDPOINT_URL": "127.0.0.1:1"}, "must begin with https://"),
        (None, {"AWS_ENDPOINT_URL": "http://127.0.0.1:9x"}, "as in https://host:9000"),
        (None, {"AWS_ACCESS_KEY_ID": KEY + "\n"}, "AWS_ACCESS_KEY_ID has a space or a line break"),
        (None, {"AWS_SKIP_SIGNATURE": "true"}, "access is denied (403 AccessDenied)"),
        (None, {"AWS_PROFILE": "absent"}, "(absent) could not be found"),
        # The proxy stands in for the metadata service.
        (None, {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "no AWS keys were found"),
    ],
)
def test_opening_names_the_cause(proxy, url, monkeypatch, location, settings, cause):
    monkeypatch.setenv(
        "FEEDLINE_OUTAGE_SECONDS", "0.5" if "127" in str(settings) or None in settings.values() else "60"
    )
    for name, value in settings.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    assert cause in refusal(lambda: Dataset(location or url))


def test_a_profile_gives_keys_region_and_endpoint(proxy, url, packed, monkeypatch, tmp_path):
    (tmp_path / "credentials").write_text(
        f"[work]\naws_access_key_id={KEY}\naws_secret_access_key = {SECRET}\n"
    )
    (tmp_path / "config").write_text(f"[profile work]\nregion = {REGION}\nendpoint_url = {proxy.endpoint}/\n")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert Dataset(url, decode=False)[7]["image"] == Dataset(packed, decode=False)[7]["image"]


def test_opening_again_takes_a_changed_profile_only_if_it_works(proxy, url, monkeypatch, tmp_path):
    """As a reload does. The dataset that is open goes on either way."""
    file, keys = tmp_path / "credentials", "[default]\naws_access_key_id={}\naws_secret_access_key={}\n"
    (tmp_path / "config").write_text(f"[default]\nendpoint_url={proxy.endpoint}\n")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    file.write_text(keys.format(KEY, SECRET))
    data = Dataset(url, fields=["image"])
    for record, text in {0: keys.format(KEY, "wrong"), 100: "[half writ"}.items():
        file.write_text(text)
        refusal(lambda: Dataset(url))
        data[record]
    file.write_text(keys.format(KEY, SECRET))
    with Proxy() as other:  # the server has one key, so a new endpoint shows that the profile was read
        (tmp_path / "config").write_text(f"[default]\nendpoint_url={other.endpoint}\n")
        Dataset(url)
        data[200]
        assert other.bytes_of("shard")


@pytest.mark.parametrize("may_list", [True, False])
def test_an_object_that_changes_is_an_error_and_never_a_bad_record(proxy, server, packed, may_list):
    url = server.upload(packed, f"changing {may_list}")
    proxy.fault = lambda name: None if name or may_list else error(403, "AccessDenied")
    data, opened_at = Dataset(url, fields=["image"]), time.time()
    data[0]
    shards = sorted(packed.glob("*.mdb"))
    wait_until(lambda: may_list or int(time.time()) > opened_at)  # an object's time has whole seconds
    for shard in shards[:2]:  # one that was read before, and one that was not
        server.put(f"{url}/{shard.name}", os.urandom(shard.stat().st_size))
    server.client.delete_object(Bucket=BUCKET, Key=f"changing {may_list}/{shards[2].name}")
    firsts = [shard["first"] for shard in json.loads((packed / "manifest.json").read_text())["shards"]]
    for first, shard, cause in zip(firsts, shards, ["was overwritten"] * 2 + ["is missing"], strict=True):
        assert f"{url}/{shard.name} {cause}" in refusal(lambda first=first: data[first + 30])


def test_checksums_hold_as_on_a_disk(proxy, server, packed):
    url = server.upload(packed, "damaged")
    assert Dataset(url)[5]["path"] == "5.jpg"  # and it is cached, which must not hide the damage from verify
    image, shard = Dataset(packed, decode=False)[5]["image"], packed / "shard-00000.mdb"
    server.put(f"{url}/{shard.name}", shard.read_bytes().replace(image, image[:-1] + b"x"))
    assert (
        cli("verify", url, "--workers", 1, code=1).stdout
        == "bad record 5 (path '5.jpg'): it fails its checksum\n"
    )
    assert proxy.bytes_of("shard") < 1.1 * sum(file.stat().st_size for file in packed.glob("*.mdb"))
    server.put(f"{url}/field-1.values", bytes(8) * 3 + (packed / "field-1.values").read_bytes()[24:])
    server.put(f"{url}/shard-00001.mdb", (packed / "shard-00001.mdb").read_bytes()[: 1 << 20])
    server.put(
        f"{url}/manifest.json", (packed / "manifest.json").read_bytes() + b" "
    )  # nothing is cached of it
    assert "field-1.values fails its checksum" in refusal(lambda: Dataset(url, fields=["label"])[0])
    assert "cut off" in refusal(lambda: Dataset(url, fields=["image"])[700])
    with pytest.raises(feedline.BadRecordError, match="record 5 .* fails its checksum"):
        Dataset(url, fields=["image"])[5]


def test_a_long_outage_and_a_denied_key_stop_the_stream_and_not_the_daemon(proxy, url, monkeypatch):
    monkeypatch.setenv("FEEDLINE_OUTAGE_SECONDS", "1")
    with Daemon(
        {}, "--decoders", 1, config=f'metrics = {(port := free_port())}\n[datasets]\ntrain = "{url}/"'
    ) as daemon:
        feed = daemon.connect()
        for fault, field, cause in [
            (error(503, "SlowDown"), "label", "was unavailable for "),
            (error(403, "AccessDenied"), "weight", "access is denied (403 AccessDenied)"),
        ]:
            proxy.fault = lambda name, fault=fault: fault
            # A failure stands for a moment, for the requests that had waited behind it.
            wait_until(
                lambda field=field, cause=cause: (
                    cause in refusal(lambda: next(iter(feed.stream("train", batch_size=4, fields=[field]))))
                )
            )
        proxy.fault = lambda name: None
        assert next(iter(feed.stream("train", batch_size=2, fields=["path"])))["path"] == ["0.jpg", "1.jpg"]
        os.kill(daemon.status()["pid"], signal.SIGHUP)
        wait_until(lambda: "reloaded" in daemon.log)
        assert daemon.log.count("1200 records") == 1  # it is the same dataset
        shown = cli("status", "--endpoint", daemon.endpoint).stdout
        assert "Object store: " in shown and url in shown
        metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30).read().decode()
        for name in ("bytes", "requests", "retries", "cache_hits"):
            assert f"\nfeedline_object_store_{name}_total " in metrics
        assert not any(secret in daemon.log + shown + metrics for secret in (KEY, SECRET))


def test_the_commands_say_of_a_url_what_they_say_of_the_folder(proxy, url, packed):
    for command in (["inspect", "--json"], ["shards", "--nodes", 3, "--json"]):
        assert cli(*command, url).stdout == cli(*command, packed).stdout
    (listed,) = json.loads(cli("cache", "--json").stdout)["sources"]
    assert listed["source"] == url and listed["bytes"] > 1 << 20 and not listed["in_use"]
    cli("cache", "clear", url + "/")
    assert not os.listdir(os.environ["FEEDLINE_CACHE"])
