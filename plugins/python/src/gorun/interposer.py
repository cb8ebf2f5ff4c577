"""What an interposer's author writes, and its side of the protocol."""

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
    """One job on one node. Its options are the interposer's attributes."""

    memory_bytes: int
    """The limit for the whole job on each GPU; 0 is none."""
    compute_percent: int
    """Likewise."""
    scratch_dir: Path
    """Fresh and empty, and removed after `release`."""


@dataclass
class Preparation:
    """What gorun applies to each rank."""

    preload: Sequence[str | Path] = ()
    """Libraries, by absolute path. The run fails if one does not load."""
    env: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    symptoms: Mapping[str, str] = field(default_factory=dict)
    """Text that the library may write to standard error, and the warning that it calls for."""


class Interposer(params.Plugin):
    """Something that sits between a job and the CUDA driver. One instance may prepare many jobs."""

    model: ClassVar[bool] = False
    """Marks an imitation of another interposer, which results then label as one."""

    def library(self) -> str | Path:
        """The path that `gorun list` shows."""
        return ""

    def prepare(self, request: Request) -> Preparation:
        """Say how to run one job. Raise `UsageError` for a limit that cannot be kept."""
        raise NotImplementedError(f"{type(self).__name__} defines no prepare(self, request)")

    def release(self, scratch_dir: Path) -> None:
        """Runs after the processes of the job with that directory have ended."""


class InterposerService:
    """Adapts an Interposer to the protocol."""

    descriptor = pb.DESCRIPTOR.services_by_name["Interposer"]

    def __init__(self, interposer: Interposer) -> None:
        self._interposer = interposer

    def describe(self, request: pb.DescribeRequest, call: Call) -> pb.Description:
        description = params.describe(type(self._interposer))
        description.model, description.library = self._interposer.model, os.fspath(self._interposer.library())
        return description

    def prepare(self, request: pb.PrepareRequest, call: Call) -> pb.Preparation:
        params.assign(self._interposer, request.options)
        p = self._interposer.prepare(Request(request.memory_bytes, request.compute_percent, Path(request.scratch_dir)))
        preload = [os.fspath(path) for path in p.preload]
        return pb.Preparation(preload=preload, env=p.env, warnings=p.warnings, symptoms=p.symptoms)

    def release(self, request: pb.ReleaseRequest, call: Call) -> pb.ReleaseResponse:
        self._interposer.release(Path(request.scratch_dir))
        return pb.ReleaseResponse()
