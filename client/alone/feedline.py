"""The `feedline` package where only the client is installed.

The client's distribution keeps its files in `_feedline_client`, so that it shares none with the whole
product and either can be removed. With both installed, Python takes the product's package over this module.
"""

import sys
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _feedline_client import *  # noqa: F403
else:
    _spec = spec_from_file_location(__name__, find_spec("_feedline_client").origin)
    _package = sys.modules[__name__] = module_from_spec(_spec)
    _spec.loader.exec_module(_package)
