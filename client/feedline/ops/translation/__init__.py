"""From what the user passed as a transform to ops. Importing a module of translators registers them."""

from . import conversions, detection, geometry, mixing, policies, timm_policies, values  # noqa: F401
from .steps import Translated, translated

__all__ = ["Translated", "translated"]
