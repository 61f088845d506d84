"""The C API as Python sees it: where its header is, and the capsule that `import_fastlr` opens."""

import os

from fastlr._kernels import api_capsule

CAPSULE = api_capsule()


def get_include() -> str:
    """The folder to put on the include path of the C compiler, and of Cython, to use fastlr's C API.

    Examples
    --------
    >>> import os, fastlr
    >>> "fastlr.h" in os.listdir(fastlr.get_include())
    True
    """
    return os.path.join(os.path.dirname(__file__), "include")
