"""Keys, region and endpoint for S3. obstore reads the environment itself, but not AWS's files."""

import os
import re
from datetime import timedelta
from typing import Any

from feedline import DatasetError

# boto3 renews temporary keys a quarter of an hour before they end.
_KEYS_LAST = timedelta(minutes=10)
_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}
_SOURCES_OF_ROLES = (
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)
# With these malformed, obstore panics. A Secret that `echo` has written ends with a line break.
_SENT_AS_THEY_ARE = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")
_ENDPOINT = re.compile(r"https?://([^\s/@]*@)?(\[[^\s\]]+\]|[^\s/:@]+)(:\d{0,5})?(/\S*)?", re.IGNORECASE)
NO_KEYS = (
    "no AWS keys were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; or, for a "
    "public bucket, AWS_SKIP_SIGNATURE=true"
)


def _first_of(*variables: str) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("true", "1", "yes", "on")


def _from_profile(*, needs_keys: bool) -> dict[str, Any]:
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError, ProfileNotFound
        from obstore.auth.boto3 import Boto3CredentialProvider
    except ImportError:
        if needs_keys:
            raise DatasetError("an AWS profile needs boto3; pip install 'feedline[s3]'") from None
        return {}
    try:
        session = boto3.Session()
        endpoint = session._session.get_scoped_config().get("endpoint_url")
        settings = {"region": session.region_name, "endpoint": endpoint}
        if needs_keys:
            if session.get_credentials() is None:
                raise DatasetError(NO_KEYS)
            settings["credential_provider"] = provider = Boto3CredentialProvider(session, ttl=_KEYS_LAST)
            provider()
    except (BotoCoreError, ClientError) as error:  # its text may quote a file or a program that has keys
        problem = str(error) if isinstance(error, ProfileNotFound) else type(error).__name__
        raise DatasetError(
            f"cannot use the AWS profile ({problem}); `aws sts get-caller-identity` says more"
        ) from None
    return settings


def s3_settings() -> dict[str, Any]:
    """Arguments for obstore's S3Store. As in AWS's own tools, the environment wins over a profile."""
    for variable in _SENT_AS_THEY_ARE:
        if re.search(r"\s", os.environ.get(variable, "")):
            raise DatasetError(f"{variable} has a space or a line break in it; remove that")
    needs_keys = not (_first_of("AWS_ACCESS_KEY_ID") or _is_on("AWS_SKIP_SIGNATURE"))
    files = (os.path.expanduser(os.environ.get(variable, path)) for variable, path in _FILES.items())
    settings = {}
    if _first_of("AWS_PROFILE") or any(map(os.path.isfile, files)):
        settings = _from_profile(needs_keys=needs_keys)
    elif needs_keys and _is_on("AWS_EC2_METADATA_DISABLED") and not _first_of(*_SOURCES_OF_ROLES):
        raise DatasetError(NO_KEYS)
    for name, variables in {
        "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
        "endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
        "metadata_endpoint": ("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"),
    }.items():
        settings[name] = _first_of(*variables) or settings.get(name)
    if endpoint := settings["endpoint"]:
        if not _ENDPOINT.fullmatch(endpoint):
            raise DatasetError(
                "the endpoint in AWS_ENDPOINT_URL or the profile must begin with https:// or http://, "
                "and have no spaces, as in https://host:9000"
            )
        settings["endpoint"] = endpoint.rstrip("/")
    return {name: value for name, value in settings.items() if value}
