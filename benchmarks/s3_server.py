"""A real S3 server, in a network namespace that has only loopback. The tests use it too."""

import contextlib
import ctypes
import fcntl
import http.client
import os
import shutil
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import boto3
from botocore.config import Config

from . import BenchmarkError

MINIO = shutil.which("minio", path=f"{sys.prefix}/s3/bin:{os.environ.get('PATH', '')}")
KEY, SECRET, REGION = "feedline-test-key", "feedline-test-secret", "eu-west-3"
BUCKET = "datasets"
ADDRESS = "127.0.0.1", 9000

_STARTING_SECONDS = 60
_CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x40000000, 0x8914, 1
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Namespace:
    """The thread that enters it is inside, with the threads and processes that it then starts."""

    def __init__(self) -> None:
        self._outside = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        _checked(_libc.unshare(_CLONE_NEWNET))
        self._inside = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        with self, socket.socket() as control:
            fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))

    def __enter__(self) -> None:
        _checked(_libc.setns(self._inside, _CLONE_NEWNET))

    def __exit__(self, *_: object) -> None:
        _checked(_libc.setns(self._outside, _CLONE_NEWNET))


def client_environment(endpoint: str, folder: Path) -> dict[str, str]:
    """This process's, without the user's own keys, profiles and proxies."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith("AWS_") or name.lower().endswith("_proxy"))
    }
    return kept | {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": REGION,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": endpoint,
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "credentials"),
        "AWS_CONFIG_FILE": str(folder / "config"),
        "FEEDLINE_CACHE": str(folder / "cache"),
    }


def connection() -> http.client.HTTPConnection:
    return http.client.HTTPConnection(*ADDRESS, timeout=30)


def _is_ready() -> bool:
    with contextlib.suppress(OSError), contextlib.closing(connection()) as opened:
        opened.request("GET", "/minio/health/cluster")
        return opened.getresponse().status == 200
    return False


class Server:
    """Use it inside the namespace."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.start()
        self.client = boto3.client(
            "s3",
            endpoint_url="http://{}:{}".format(*ADDRESS),
            region_name=REGION,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=Config(proxies={}, signature_version="s3v4"),
        )
        with contextlib.suppress(self.client.exceptions.BucketAlreadyOwnedByYou):
            self.client.create_bucket(Bucket=BUCKET)

    def start(self) -> None:
        settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "SITE_REGION": REGION}
        settings |= {"UPDATE": "off", "BROWSER": "off", "CI_CD": "on"}
        self.process = subprocess.Popen(
            [str(MINIO), "server", "--quiet", "--address", "{}:{}".format(*ADDRESS), self._folder / "data"],
            env={"HOME": str(self._folder)} | {f"MINIO_{name}": value for name, value in settings.items()},
            stdout=subprocess.DEVNULL,
        )
        deadline = time.monotonic() + _STARTING_SECONDS
        while not _is_ready():
            if time.monotonic() > deadline or self.process.poll() is not None:
                self.kill()
                raise BenchmarkError("MinIO did not start")
            time.sleep(0.02)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait(10)

    def put(self, url: str, content: bytes) -> None:
        self.client.put_object(Bucket=BUCKET, Key=url.removeprefix(f"s3://{BUCKET}/"), Body=content)

    def upload(self, folder: Path, prefix: str) -> str:
        for file in folder.iterdir():
            self.put(f"{prefix}/{file.name}", file.read_bytes())
        return f"s3://{BUCKET}/{prefix}"
