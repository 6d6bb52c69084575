"""The same photos as a packed dataset, a folder and tars. A test gets each in turn as `source`."""

import io
import tarfile

from support import flip_a_bit, write_files, write_images

_CLASS_SIZE = 30


class Packed:
    # For a worker's flaw: the class that reads this source, and the name of the path that one serves.
    store = "from feedline_daemon.store.store import Store\nname_of = lambda store: store.directory.name\n"
    first_file = "shard-00000.mdb"

    def write(self, path, images):
        return write_images(path, images)

    def key(self, number):
        return f"{number}.jpg"

    def spoil(self, path, image):
        """Makes it a bad record."""
        flip_a_bit(path, image)


class InPlace:
    store = """from feedline_daemon.store.in_place.store import InPlaceStore as Store
name_of = lambda store: os.path.basename(store.indexes.subject)
"""

    def spoil(self, path, image):
        """With no checksum to fail, it must be no image at all."""
        (file,) = (file for file in path.rglob("*.*") if image in file.read_bytes())
        file.write_bytes(file.read_bytes().replace(image, b"?" * len(image)))


class Folder(InPlace):
    first_file = "0/000.jpg"

    def write(self, path, images):
        return write_files(path, {self.key(number): image for number, image in enumerate(images)})

    def key(self, number):
        return f"{number // _CLASS_SIZE}/{number:03}.jpg"


class Tars(InPlace):
    first_file = "0.tar"

    def write(self, path, images):
        path.mkdir()
        for label, first in enumerate(range(0, len(images), _CLASS_SIZE)):
            with tarfile.open(path / f"{label}.tar", "w") as tar:
                for number, image in enumerate(images[first : first + _CLASS_SIZE], first):
                    for suffix, content in (("cls", b"%d" % label), ("jpg", image)):
                        member = tarfile.TarInfo(f"{self.key(number)}.{suffix}")
                        member.size = len(content)
                        tar.addfile(member, io.BytesIO(content))
        return path

    def key(self, number):
        return f"{number:03}"


SOURCES = {"packed": Packed(), "folder": Folder(), "tars": Tars()}
