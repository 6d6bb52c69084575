import pytest

from client.loader.folders import RECORDS
from support import encoded, picture, write_files


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    files = {f"{'abc'[number // 8]}/{number:02}.jpg": encoded(picture(number)) for number in range(RECORDS)}
    return write_files(tmp_path_factory.mktemp("photos"), files)
