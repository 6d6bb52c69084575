"""Image ops for `transform=`, with torchvision's names, arguments, defaults and rounding.

An op is an immutable declaration; the daemon runs it. Ops see RGB, and sizes are (height, width).
"""

from . import (
    boxes,
    buckets,
    canvases,
    choices,
    color,
    crops,
    custom,
    erasing,
    fields,
    floats,
    mixing,
    policies,
    scales,
    timm_augment,
    tone,
    warps,
)
from .boxes import *
from .buckets import *
from .canvases import *
from .choices import *
from .color import *
from .crops import *
from .custom import *
from .erasing import *
from .fields import *
from .floats import *
from .mixing import *
from .policies import *
from .scales import *
from .timm_augment import *
from .tone import *
from .warps import *

__all__: list[str] = []
__all__ += boxes.__all__
__all__ += canvases.__all__
__all__ += buckets.__all__
__all__ += choices.__all__
__all__ += color.__all__
__all__ += crops.__all__
__all__ += custom.__all__
__all__ += erasing.__all__
__all__ += fields.__all__
__all__ += floats.__all__
__all__ += mixing.__all__
__all__ += policies.__all__
__all__ += scales.__all__
__all__ += timm_augment.__all__
__all__ += tone.__all__
__all__ += warps.__all__
