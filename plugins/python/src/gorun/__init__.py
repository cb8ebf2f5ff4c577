"""The SDK for gorun's workloads and interposers.

A plugin is an executable named gorun-workload-NAME or gorun-interposer-NAME. It subclasses `Workload` or
`Interposer`, and passes the class to `serve`. `gorun.pytorch` opens a rank's device and process group, and
`gorun.testing` runs a plugin under gorun for its tests.
"""

from .errors import UsageError, WrongValues
from .interposer import Interposer, Preparation, Request
from .params import Bool, Family, Float, Int, Size, String
from .server import serve
from .step import COMMUNICATION, COMPUTE, Step
from .store import Store, StoreError, StoreTimeout
from .workload import Job, Plan, Profiler, Rank, Trace, Work, Workload

__all__ = [
    "COMMUNICATION",
    "COMPUTE",
    "Bool",
    "Family",
    "Float",
    "Int",
    "Interposer",
    "Job",
    "Plan",
    "Preparation",
    "Profiler",
    "Rank",
    "Request",
    "Size",
    "Step",
    "Store",
    "StoreError",
    "StoreTimeout",
    "String",
    "Trace",
    "UsageError",
    "Work",
    "Workload",
    "WrongValues",
    "serve",
]
