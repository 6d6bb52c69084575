"""feedline keygen."""

import os
from pathlib import Path

import click
import zmq.auth

from feedline import UsageError
from feedline.protocol.keys import public_key

from .console import say
from .options import PATH


@click.command()
@click.argument("name", type=PATH, default="feedline")
def keygen(name: Path) -> None:
    """Make a key pair: NAME.key_secret, which stays with its owner, and NAME.key, which is public."""
    if name.is_dir():
        name /= "feedline"
    if taken := [file for suffix in (".key", ".key_secret") if os.path.lexists(file := f"{name}{suffix}")]:
        raise UsageError(f"{taken[0]} already exists; choose another name, or remove it")
    try:
        name.parent.mkdir(parents=True, exist_ok=True)
        os.umask(0o077)
        public_file, secret_file = zmq.auth.create_certificates(name.parent, name.name)
        os.chmod(public_file, 0o644)
    except OSError as error:
        raise UsageError(f"cannot write the keys {name}.*: {error.strerror}") from None
    say(f"secret key: {secret_file}")
    say(f"public key: {public_file} ({public_key(public_file).decode()})")
