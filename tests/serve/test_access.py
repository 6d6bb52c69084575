import os
import signal
import stat

import pytest
import zmq

import feedline
from feedline import DaemonError, UsageError
from feedline.protocol.encoding import pack_request
from support import Daemon, cli, digests, wait_until


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "clients/friend", "stranger", "newcomer"):
        cli("keygen", folder / name)
    return folder


@pytest.fixture(scope="module")
def guarded(datasets, keys):
    config = f'secret_key = "{keys}/server.key_secret"\nallowed_keys = ["{keys}/clients"]'
    with Daemon({"data": datasets["n9"]}, "--endpoint", "tcp://127.0.0.1:*", config=config) as daemon:
        yield daemon


def epoch(endpoint, keys, name=None, server="server"):
    options = {"key": keys / f"{name}.key_secret", "server_key": keys / f"{server}.key"} if name else {}
    with feedline.connect(endpoint, **options) as feed:
        return digests(feed.stream("data", batch_size=4))


def test_a_listed_key_gets_what_the_owner_gets(guarded, keys):
    assert epoch(guarded.tcp, keys, "clients/friend") == epoch(guarded.endpoint, keys)
    environment = {
        "FEEDLINE_KEY": f"{keys}/clients/friend.key_secret",
        "FEEDLINE_SERVER_KEY": f"{keys}/server.key",
    }
    assert "data" in cli("status", "--endpoint", guarded.tcp, env=os.environ | environment).stdout


@pytest.mark.parametrize(
    ("name", "server", "message"),
    [
        ("stranger", "server", "not among its allowed_keys"),
        ("clients/friend", "stranger", "server_key"),
        (None, None, "key="),
    ],
)
def test_a_wrong_key_is_told_so(guarded, keys, name, server, message):
    with pytest.raises(DaemonError, match=f"refuses this client.*{message}"):
        epoch(guarded.tcp, keys, name, server)


def test_an_unlisted_key_gets_not_one_byte(guarded, keys):
    with zmq.Context.instance().socket(zmq.DEALER) as raw:
        raw.linger = 0
        raw.curve_publickey, raw.curve_secretkey = zmq.curve_keypair()
        raw.curve_serverkey = zmq.auth.load_certificate(keys / "server.key")[0]
        with raw.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH) as monitor:
            raw.connect(guarded.tcp)
            raw.send(pack_request("status"))
            assert monitor.poll(20_000) and not raw.poll(0)
            raw.disable_monitor()
    assert "refused the unlisted key" in guarded.log


def test_a_reload_admits_a_new_key(guarded, keys):
    (keys / "clients/newcomer.key").write_text((keys / "newcomer.key").read_text())
    guarded.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in guarded.log)
    assert len(epoch(guarded.tcp, keys, "newcomer")) == 3


def test_sockets_and_secret_keys_are_the_owners_alone(guarded, keys):
    paths = [guarded.directory / "socket", guarded.directory / "socket.fd", keys / "server.key_secret"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o600] * 3
    assert "already exists" in cli("keygen", keys / "server", code=1).stderr
    with pytest.raises(UsageError, match="public key alone"):
        feedline.connect(guarded.tcp, key=keys / "server.key", server_key=keys / "server.key")


def test_tcp_beyond_loopback_needs_keys_or_saying_so(datasets, tmp_path):
    def check(text, code):
        (tmp_path / "c.toml").write_text(f'endpoints = ["tcp://0.0.0.0:7000"]\n{text}')
        return cli("serve", f"a={datasets['n1']}", "--config", tmp_path / "c.toml", "--check", code=code)

    assert "insecure = true" in check("", 1).stderr
    assert "go together" in check('secret_key = "k"', 1).stderr
    assert "sound" in check("insecure = true", 0).stdout
