"""Telling a dataset's URL from a path."""

import os
import re

from .errors import UsageError

# pathlib makes one slash of two.
_URL = re.compile(r"(s3a?)://?(.*)|(gs|az|azure|abfss?|adl|https?)://(.*)", re.IGNORECASE | re.DOTALL)
_BUCKET = re.compile(r"[\w.-]+", re.ASCII)
_WITH_SECRET = re.compile(r"[^/]*:.*@|.*\?.*=", re.DOTALL)


def as_url(location: str | os.PathLike[str]) -> str | None:
    """In one spelling, or None for a path. A refusal does not repeat it, since it may hold a secret."""
    if not (match := _URL.fullmatch(os.fspath(location).strip())):
        return None
    scheme, rest = ("s3", match[2]) if match[1] else (match[3].lower(), match[4])
    if _WITH_SECRET.match(rest):
        raise UsageError(
            "a dataset's URL appears in logs, so it takes no keys or options; set AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY and the like"
        )
    rest = rest.rstrip("/").removesuffix("/manifest.json")
    if scheme == "s3" and not _BUCKET.fullmatch(rest.partition("/")[0]):
        raise UsageError("write s3://bucket/prefix, and give another server's address in AWS_ENDPOINT_URL")
    return f"{scheme}://{rest}"


def local_path(location: str | os.PathLike[str], subject: str) -> str:
    """For what no object store can hold. Taken as a path, a URL would be a folder named `s3:`."""
    if url := as_url(location):
        raise UsageError(
            f"{subject} must be a local path, not {url}; an object store is only read, and only for a "
            "packed dataset, so pack on a disk and upload the result"
        )
    return os.fspath(location)
