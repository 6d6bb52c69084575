"""The label that each subfolder gives its images."""

from collections.abc import Collection, Iterable

from feedline_daemon.common.class_names import class_name, class_notes


def has_classes(paths: Iterable[str]) -> bool:
    """For images with masks or targets, whose subfolders are seldom classes: each must lie in one."""
    return all("/" in path for path in paths)


class FolderLabels:
    """`used` are the subfolders with images. With neither those nor `classes`, there are no labels."""

    def __init__(
        self, subfolders: Iterable[str], used: Collection[str], classes: list[str] | None = None
    ) -> None:
        if used and not classes:
            # An empty subfolder keeps its number, so that the folders of train and validation agree.
            classes = sorted(set(map(class_name, subfolders)))
        self.classes = classes
        self._labels = {name: number for number, name in enumerate(map(class_name, classes or ()))}
        found = {label for name in used if (label := self.of(name)) is not None}
        self.notes = list(class_notes(classes, found)) if classes else []

    def of(self, subfolder: str) -> int | None:
        return self._labels.get(class_name(subfolder))
