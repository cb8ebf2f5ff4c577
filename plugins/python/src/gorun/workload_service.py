"""A workload's side of the protocol."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from . import params
from . import plugin_pb2 as pb
from .calls import Call
from .errors import Unimplemented, WrongValues
from .step import Step
from .store import DEFAULT_TIMEOUT, Store
from .workload import Job, Rank, Trace, Workload

# Ends a call's waits a little before gorun gives up on it, so that their errors, which name the missing ranks, arrive.
REPORT_MARGIN = 1.0


class WorkloadService:
    """Adapts a Workload to the protocol."""

    descriptor = pb.DESCRIPTOR.services_by_name["Workload"]
    _rank: Rank

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._cleanups = contextlib.ExitStack()

    def describe(self, request: pb.DescribeRequest, call: Call) -> pb.Description:
        description = params.describe(type(self._workload))
        if isinstance(self._workload.cases, str):
            raise TypeError(f"cases must be a sequence of names, such as ({self._workload.cases!r},)")
        description.cases.extend(self._workload.cases or [description.name])
        return description

    def plan(self, request: pb.Job, call: Call) -> pb.WorkloadPlan:
        plan = self._workload.plan(self._accept(request))
        return pb.WorkloadPlan(
            params={name.replace("_", "-"): params.as_text(value) for name, value in plan.params.items()},
            skipped=plan.skipped,
            device_bytes=plan.device_bytes,
            cases=plan.cases,
            steps=plan.steps,
        )

    def _accept(self, job: pb.Job) -> Job:
        params.assign(self._workload, job.params)
        return Job(list(job.cases), job.device == "cpu", job.world_size, job.nodes)

    def setup(self, request: pb.SetupRequest, call: Call) -> pb.SetupResponse:
        job = self._accept(request.job)
        store = Store(request.store_address, request.store_secret, request.store_scope, request.rank, job.world_size)
        self._cleanups.callback(store.close)
        self._rank = Rank(
            **vars(job),
            rank=request.rank,
            local_rank=request.local_rank,
            local_size=request.local_size,
            device_ordinal=request.device_ordinal,
            scratch_dir=Path(request.scratch_dir),
            store=store,
            cleanups=self._cleanups,
        )
        self._bound_waits(call)
        self._workload.setup(self._rank)
        work = {case: self._workload.work(case) for case in job.cases}
        return pb.SetupResponse(work={case: pb.Work(**vars(w)) for case, w in work.items() if w})

    def _bound_waits(self, call: Call) -> None:
        def remaining() -> float:
            seconds = call.time_remaining()
            if seconds > 1e9:  # gRPC's way of saying that there is no deadline
                return DEFAULT_TIMEOUT
            return seconds - REPORT_MARGIN if seconds > 4 * REPORT_MARGIN else seconds

        self._rank.store.default_timeout = remaining

    def _begin_batch(self, case: str, steps: int, delay_ns: int, call: Call) -> tuple[Step, Callable[[], None]]:
        rank = self._rank
        self._bound_waits(call)
        self._workload.align(case)
        self._adopt_pytorch()
        synchronize = rank.synchronize or (lambda: None)
        synchronize()  # what set-up or align left on the device belongs to no step
        step = Step(case, steps, synchronize, rank.peak_memory)

        def next_step() -> None:
            if not call.is_active():
                raise InterruptedError("gorun cancelled the call")
            with rank.profiler.range(case) if rank.profiler else contextlib.nullcontext():
                step._time(self._workload.step, delay_ns)

        return step, next_step

    def _adopt_pytorch(self) -> None:
        # Asked before every batch, because a workload may first import torch, or touch the GPU, in its warm-up.
        if "torch" in sys.modules:
            from . import pytorch

            pytorch.instrument(self._rank)

    def run(self, request: pb.RunRequest, call: Call) -> pb.RunResponse:
        with _staying_on(request.cpu) if request.HasField("cpu") else contextlib.nullcontext():
            step, next_step = self._begin_batch(request.case, request.steps, request.delay_ns, call)
            before = {name: total() for name, total in self._rank.counters.items()}
            for _ in range(request.steps):
                next_step()
        return step._response({name: total() - before.get(name, 0) for name, total in self._rank.counters.items()})

    def trace(self, request: pb.TraceRequest, call: Call) -> pb.TraceResponse:
        self._adopt_pytorch()
        if not self._rank.profiler:
            raise Unimplemented("it neither imports torch nor sets rank.profiler")
        _, next_step = self._begin_batch(request.case, request.steps + 1, request.delay_ns, call)
        trace = Trace(Path(request.path), request.steps, request.max_events, request.clock_offset_ns)
        return pb.TraceResponse(warnings=self._rank.profiler.trace(trace, next_step))

    def verify(self, request: pb.VerifyRequest, call: Call) -> pb.VerifyResponse:
        self._bound_waits(call)
        try:
            self._workload.verify(request.case)
        except WrongValues as wrong:
            return pb.VerifyResponse(checked=True, wrong=str(wrong), wrong_values=int(wrong.count))
        return pb.VerifyResponse(checked=type(self._workload).verify is not Workload.verify)

    def teardown(self, request: pb.TeardownRequest, call: Call) -> pb.TeardownResponse:
        if hasattr(self, "_rank"):
            self._bound_waits(call)
        self._cleanups.close()
        return pb.TeardownResponse()


@contextlib.contextmanager
def _staying_on(cpu: int) -> Iterator[None]:
    """Bind the calling thread alone. It only lessens noise, so a failure is ignored."""
    before = os.sched_getaffinity(0)
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, before)
