"""Turns on gorun's hooks, and then makes way for the sitecustomize that this one hides.

Any Python that a job starts imports this file, so its syntax must suit Python 2 as well.
"""

import os
import sys

OLDEST_VERSION = (3, 8)

if sys.version_info >= OLDEST_VERSION:
    import gorun_hooks

    gorun_hooks.install()

directory = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != directory]

this_module = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, this_module)
