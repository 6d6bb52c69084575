"""Finding the files that hold a source's masks and targets."""

import os
from pathlib import Path

from msgspec.structs import replace

from feedline import DatasetError

from .format import Found
from .listing import PartnerFiles
from .options import SourceOptions
from .registry import find_source, format_named


def resolved(options: SourceOptions) -> SourceOptions:
    """With real paths, which mean the same to every process."""
    options = options.with_paths(os.path.realpath)
    for path in options.partners.values():
        if os.fsencode(path).decode(errors="replace") != path:
            raise DatasetError(f"the path {path!r} is not UTF-8 text; rename it")
    return options


def check_apart(images: Path, role: str, partners: Path) -> None:
    """Otherwise the partners would be among the images. An image may be its own target."""
    if partners.is_relative_to(images) and (role, partners) != ("target", images):
        raise DatasetError(
            f"the {role}s in {partners} lie among the images in {images}; name a folder that has only the "
            f"images, or move the {role}s"
        )


def with_partners(format_name: str, found: Found, options: SourceOptions) -> Found:
    """Their files follow the source's own, so that they are watched as those are."""
    files = found.files
    for role, path in options.partners.items():
        if not (kind := format_named(format_name).partners):
            raise DatasetError(
                f"{found.path} is neither a folder of images nor an LMDB database, so {role}s does not "
                "apply; if one of its fields holds them, name it in a stream, as with "
                f"roles={{'seg': {role!r}}}"
            )
        try:
            name, theirs = find_source(Path(path))
        except DatasetError as error:
            raise DatasetError(f"{role}s: {error}") from None
        if name != format_name:
            raise DatasetError(f"{found.path} is {kind}, so its {role}s must be one too, and {path} is not")
        check_apart(found.path, role, theirs.path)
        root = os.path.join(theirs.files.root, b"")
        part = PartnerFiles(role, root, len(files), len(files) + len(theirs.files))
        files = replace(
            files,
            names=files.names + (root + theirs.files.names.replace(b"\0", b"\0" + root))[: -len(root)],
            packed_stamps=files.packed_stamps + theirs.files.packed_stamps,
            partners=[*files.partners, part],
        )
    return found._replace(files=files)
