"""Each process of a daemon starts without the libraries that only others use."""

import pytest

from support import start_python


@pytest.mark.parametrize(
    ("module", "unused"),
    [
        ("cli.private", ["asyncio", "click", "rich"]),
        ("workers.reader", ["asyncio", "cv2", "PIL", "rich"]),
        ("workers.decoder", ["asyncio", "rich"]),
    ],
)
def test_a_process_loads_none_of_these(module, unused):
    program = f"import sys, feedline_daemon.{module}; sys.exit(' '.join(sys.modules.keys() & {unused}) or 0)"
    assert start_python(program).wait() == 0
