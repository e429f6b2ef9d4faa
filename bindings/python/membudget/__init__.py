"""How much memory an inference engine can really take. A thin layer over the C ABI of membudget.h.

Fields have the names and meanings of that header, and an unknown figure is None.
"""

from . import _gpu, _host, _kv, _layer, _model, _native
from ._error import Error
from ._gpu import *
from ._host import *
from ._kv import *
from ._layer import *
from ._model import *

__all__ = ["Error"]
__all__ += _gpu.__all__
__all__ += _host.__all__
__all__ += _kv.__all__
__all__ += _layer.__all__
__all__ += _model.__all__
__version__: str = _native.ffi.string(_native.lib.mb_version()).decode()
