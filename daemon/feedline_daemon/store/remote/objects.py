"""Single requests to an object store. Only the downloader imports this, since obstore hangs after a fork.

A server's own words may hold keys, so of an error only its status, its code and known phrases are passed on.
"""

import os
import re
from collections.abc import Awaitable
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import obstore
from obstore import exceptions
from obstore.store import S3Store, from_url

from feedline import DatasetError

from .aws_settings import NO_KEYS, s3_settings

T = TypeVar("T")

_LONGEST_REQUEST = timedelta(minutes=10)
_LISTED_OBJECTS = 1000
_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>([A-Za-z.]{1,64})</Code>")
_PASSING_CODES = ("RequestTimeout", "SlowDown")
_PASSING_STATUSES = (408, 429)
_NETWORK_FAULTS = {
    "ConnectionRefused": "the connection is refused",
    "dns error": "its name is not found",
    "TimedOut": "it does not answer",
    "Unreachable": "there is no route to it",
}
_DENIALS = {
    "InvalidAccessKeyId": "the access key is not known to the server; check AWS_ACCESS_KEY_ID",
    "SignatureDoesNotMatch": "the secret key is wrong; check AWS_SECRET_ACCESS_KEY",
    "ExpiredToken": "the session token has expired; restart with a new one, or use a profile or a role",
    "InvalidToken": "the session token is wrong; check AWS_SESSION_TOKEN",
    "RequestTimeTooSkewed": "this machine's clock is too far from the server's",
}
_WRONG_REGION = ("AuthorizationHeaderMalformed", "PermanentRedirect", "InvalidRegion")


class UnavailableError(Exception):
    """A fault that may pass."""


class MissingError(DatasetError):
    pass


class Fetched(NamedTuple):
    data: memoryview
    # Of the whole object.
    size: int
    etag: str | None
    modified_at: float


def overwritten(url: str) -> DatasetError:
    return DatasetError(f"{url} was overwritten while in use; reload or restart the daemon")


def _explained(error: Exception, url: str) -> Exception:
    text = str(error)
    status = int(found[1]) if (found := _STATUS.search(text)) else 0
    code = found[1] if (found := _CODE.search(text)) else ""
    answer = " ".join(filter(None, [str(status or ""), code]))
    if "/latest/api/token" in text or "/latest/meta-data/" in text:
        return UnavailableError(NO_KEYS)  # or the metadata service is busy
    if isinstance(error, exceptions.PreconditionError):
        return overwritten(url)
    if code == "NoSuchBucket":
        return DatasetError(f"cannot read {url}: there is no such bucket; check its name, and the endpoint")
    if isinstance(error, FileNotFoundError | exceptions.NotFoundError):
        return MissingError(f"{url} is missing; upload it")
    if status == 416:
        return DatasetError(f"{url} is shorter than its manifest says: it is cut off or was overwritten")
    if status >= 500 or status in _PASSING_STATUSES or code in _PASSING_CODES:
        return UnavailableError(f"it answers {answer}")
    if code in _WRONG_REGION or "incorrectly configured region" in text:
        problem = "the bucket is in another region; set AWS_REGION"
    elif code in _DENIALS or status in (401, 403):
        problem = f"access is denied ({answer}): {_DENIALS.get(code, 'the key needs s3:GetObject on it')}"
    elif status:
        problem = f"the server answers {answer}"
    elif "InvalidCertificate" in text:
        problem = "the server's certificate is not trusted; name its authority in AWS_CA_BUNDLE"
    elif "InvalidContentType" in text:
        problem = "the server does not speak TLS; begin its endpoint with http://"
    elif "non-partial response" in text:
        problem = "the server does not give ranges"
    elif type(error).__name__ == "RustPanic":
        problem = "obstore cannot make the request; is a key, the region or the endpoint malformed?"
    elif not isinstance(error, exceptions.BaseError | OSError):
        problem = f"obstore raises {type(error).__name__}"
    else:
        known = (meaning for phrase, meaning in _NETWORK_FAULTS.items() if phrase in text)
        return UnavailableError(next(known, "the connection fails"))
    return DatasetError(f"cannot read {url}: {problem}")


def _connect(url: str, silence: float) -> Any:
    scheme, _, rest = url.partition("://")
    settings = s3_settings() if scheme == "s3" else {}
    patience = timedelta(seconds=silence)
    client: Any = {"timeout": _LONGEST_REQUEST, "read_timeout": patience, "connect_timeout": patience}
    client["allow_http"] = settings.get("endpoint", url).lower().startswith("http://")
    if bundle := os.environ.get("AWS_CA_BUNDLE"):
        try:
            client["root_certificate"] = Path(bundle).read_bytes()
        except OSError as error:
            raise DatasetError(f"cannot read AWS_CA_BUNDLE, {bundle}: {error.strerror}") from None
    common: Any = {"client_options": client, "retry_config": {"max_retries": 0}}
    bucket, _, prefix = rest.partition("/")
    try:
        if scheme == "s3":
            return S3Store(bucket, prefix=prefix or None, **settings, **common)
        return from_url(url, **common)
    except (exceptions.BaseError, ValueError) as error:
        problem = "AWS_SECRET_ACCESS_KEY is not set" if "Missing SecretAccessKey" in str(error) else None
        raise DatasetError(f"cannot open {url}: {problem or 'the URL or a setting is malformed'}") from None


class Objects:
    """Those under one URL. A request that is silent for `silence` seconds has failed."""

    def __init__(self, url: str, silence: float) -> None:
        self.url = url
        self._store = _connect(url, silence)

    async def _explaining(self, name: str, request: Awaitable[T]) -> T:
        try:
            return await request
        except DatasetError:
            raise
        except Exception as error:
            raise _explained(error, f"{self.url}/{name}") from None

    async def get(self, name: str, start: int, stop: int, etag: str | None = None) -> Fetched:
        """As much of the range as the object has."""

        async def request() -> Fetched:
            options: Any = {"range": (start, stop)} | ({"if_match": etag} if etag else {})
            result = await obstore.get_async(self._store, name, options=options)
            about = result.meta
            data = memoryview(await result.bytes_async())
            if len(data) != min(stop, about["size"]) - start:
                raise ConnectionResetError
            return Fetched(data, about["size"], about["e_tag"], about["last_modified"].timestamp())

        return await self._explaining(name, request())

    async def first_etags(self) -> dict[str, str]:
        """Of as many objects as one request lists."""
        listing = obstore.list(self._store, chunk_size=_LISTED_OBJECTS)
        listed: Any = await self._explaining("", anext(aiter(listing), []))
        return {each["path"]: each["e_tag"] for each in listed if each["e_tag"]}
