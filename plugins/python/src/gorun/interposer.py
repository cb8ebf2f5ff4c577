"""The base class of interposers, and their side of the protocol."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from . import params
from . import plugin_pb2 as pb
from .calls import Call


@dataclass
class Request:
    """What the user asked for, for one job on one node. The options are the interposer's attributes."""

    memory_bytes: int
    """The memory limit for the whole job on each GPU. 0 means no limit."""
    compute_percent: int
    """The compute limit for the whole job on each GPU. 0 means no limit."""
    scratch_dir: Path
    """New and empty, and removed after `release`."""
    priority: str = ""
    """One of "high", "normal" and "low", or empty if the user gave none."""
    burst: bool = False
    """Makes `compute_percent` a guarantee, and lets the job use idle time too."""
    swap: bool = False
    """Lets the job's memory leave the GPU while other jobs need it."""


@dataclass
class Preparation:
    """What gorun applies to each rank."""

    preload: Sequence[str | Path] = ()
    """Libraries, by absolute path. The run fails if one does not load."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to each rank's environment."""
    warnings: Sequence[str] = ()
    """Shown to the user."""
    symptoms: Mapping[str, str] = field(default_factory=dict)
    """Maps text that the library may write to standard error to the warning to show if it does."""


class Interposer(params.Plugin):
    """Describes a library that sits between a job and the CUDA driver. One instance may prepare many jobs."""

    model: ClassVar[bool] = False
    """Marks an imitation of another interposer, which results then label as one."""
    gpu_features: ClassVar[Sequence[str]] = ()
    """Those of "priority", "burst" and "swap" that `prepare` acts on. gorun refuses a job that asks for another."""

    def library(self) -> str | Path:
        """Return the path that `gorun list` shows."""
        return ""

    def prepare(self, request: Request) -> Preparation:
        """Say how to run one job. Raise `UsageError` for a limit that cannot be enforced."""
        raise NotImplementedError(f"{type(self).__name__} defines no prepare(self, request)")

    def release(self, scratch_dir: Path) -> None:
        """Clean up, after the processes of the job with that directory have ended."""


class InterposerService:
    """Adapts an Interposer to the protocol. Each method answers the call of the same name."""

    descriptor = pb.DESCRIPTOR.services_by_name["Interposer"]

    def __init__(self, interposer: Interposer) -> None:
        self._interposer = interposer

    def describe(self, request: pb.DescribeRequest, call: Call) -> pb.Description:
        description = params.describe(type(self._interposer))
        description.model = self._interposer.model
        description.gpu_features.extend(self._interposer.gpu_features)
        description.library = os.fspath(self._interposer.library())
        return description

    def prepare(self, request: pb.PrepareRequest, call: Call) -> pb.Preparation:
        params.assign(self._interposer, request.options)
        preparation = self._interposer.prepare(
            Request(
                memory_bytes=request.memory_bytes,
                compute_percent=request.compute_percent,
                scratch_dir=Path(request.scratch_dir),
                priority=request.priority,
                burst=request.burst,
                swap=request.swap,
            )
        )

        return pb.Preparation(
            preload=[os.fspath(path) for path in preparation.preload],
            env=preparation.env,
            warnings=preparation.warnings,
            symptoms=preparation.symptoms,
        )

    def release(self, request: pb.ReleaseRequest, call: Call) -> pb.ReleaseResponse:
        self._interposer.release(Path(request.scratch_dir))
        return pb.ReleaseResponse()
