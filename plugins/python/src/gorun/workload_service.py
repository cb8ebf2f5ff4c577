"""A workload's side of the protocol."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from . import params
from . import plugin_pb2 as pb
from .calls import Call
from .errors import Unimplemented, WrongValues
from .step import Step
from .store import DEFAULT_TIMEOUT, Store
from .workload import Job, Rank, Trace, Workload

# The store's waits end this many seconds before gorun gives up on the call, so that their errors, which name the
# missing ranks, reach it.
REPORT_MARGIN = 1.0
# A call with less time left than this cannot spare the margin.
_MIN_SECONDS_FOR_MARGIN = 4 * REPORT_MARGIN
# gRPC reports at least this much time left for a call that has no deadline.
_NO_DEADLINE_SECONDS = 1e9
# A trace begins with a step that is not recorded.
_TRACE_WARMUP_STEPS = 1


class WorkloadService:
    """Adapts a Workload to the protocol. Each public method answers the call of the same name."""

    descriptor = pb.DESCRIPTOR.services_by_name["Workload"]
    _rank: Rank  # set by setup

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._cleanups = contextlib.ExitStack()

    def describe(self, request: pb.DescribeRequest, call: Call) -> pb.Description:
        cases = self._workload.cases
        if isinstance(cases, str):
            raise TypeError(f"cases must be a sequence of names, such as ({cases!r},)")

        description = params.describe(type(self._workload))
        description.cases.extend(cases or [description.name])
        return description

    def plan(self, request: pb.Job, call: Call) -> pb.WorkloadPlan:
        job = self._load_job(request)
        plan = self._workload.plan(job)

        return pb.WorkloadPlan(
            params={params.flag_name(name): params.as_text(value) for name, value in plan.params.items()},
            skipped=plan.skipped,
            device_bytes=plan.device_bytes,
            cases=plan.cases,
            steps=plan.steps,
        )

    def setup(self, request: pb.SetupRequest, call: Call) -> pb.SetupResponse:
        job = self._load_job(request.job)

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
        self._bound_store_waits(call)
        self._workload.setup(self._rank)

        work_by_case = {}
        for case in job.cases:
            work = self._workload.work(case)
            if work:
                work_by_case[case] = pb.Work(**vars(work))

        return pb.SetupResponse(work=work_by_case)

    def run(self, request: pb.RunRequest, call: Call) -> pb.RunResponse:
        with contextlib.ExitStack() as stack:
            if request.HasField("cpu"):
                stack.enter_context(_thread_pinned_to(request.cpu))

            step = self._begin_batch(request.case, request.steps, call)
            totals_before = self._read_counters()

            for _ in range(request.steps):
                self._run_step(step, request.delay_ns, call)

        increases = {name: total - totals_before.get(name, 0) for name, total in self._read_counters().items()}
        return step._response(increases)

    def trace(self, request: pb.TraceRequest, call: Call) -> pb.TraceResponse:
        self._instrument_pytorch()
        if not self._rank.profiler:
            raise Unimplemented("it neither imports torch nor sets rank.profiler")

        step = self._begin_batch(request.case, _TRACE_WARMUP_STEPS + request.steps, call)
        trace = Trace(
            path=Path(request.path),
            steps=request.steps,
            max_events=request.max_events,
            clock_offset_ns=request.clock_offset_ns,
        )

        warnings = self._rank.profiler.trace(trace, lambda: self._run_step(step, request.delay_ns, call))
        return pb.TraceResponse(warnings=warnings)

    def verify(self, request: pb.VerifyRequest, call: Call) -> pb.VerifyResponse:
        self._bound_store_waits(call)

        try:
            self._workload.verify(request.case)
        except WrongValues as wrong:
            return pb.VerifyResponse(checked=True, wrong=str(wrong), wrong_values=int(wrong.count))

        overrides_verify = type(self._workload).verify is not Workload.verify
        return pb.VerifyResponse(checked=overrides_verify)

    def teardown(self, request: pb.TeardownRequest, call: Call) -> pb.TeardownResponse:
        if hasattr(self, "_rank"):  # setup may have failed before it made one
            self._bound_store_waits(call)

        self._cleanups.close()
        return pb.TeardownResponse()

    def _load_job(self, job: pb.Job) -> Job:
        """Set the workload's attributes to the job's parameters, and return the rest of the job."""
        params.assign(self._workload, job.params)
        return Job(cases=list(job.cases), on_cpu=job.device == "cpu", world_size=job.world_size, nodes=job.nodes)

    def _bound_store_waits(self, call: Call) -> None:
        self._rank.store.default_timeout = lambda: _store_timeout(call)

    def _read_counters(self) -> dict[str, int]:
        return {name: read_total() for name, read_total in self._rank.counters.items()}

    def _begin_batch(self, case: str, steps: int, call: Call) -> Step:
        self._bound_store_waits(call)
        self._workload.align(case)
        self._instrument_pytorch()

        synchronize = self._rank.synchronize or (lambda: None)
        synchronize()  # work that setup or align left on the device belongs to no step

        return Step(case, steps, synchronize, self._rank.peak_memory)

    def _run_step(self, step: Step, delay_ns: int, call: Call) -> None:
        if not call.is_active():
            raise InterruptedError("gorun cancelled the call")

        profiler = self._rank.profiler
        marker = profiler.range(step.case) if profiler else contextlib.nullcontext()
        with marker:
            step._run(self._workload.step, delay_ns)

    def _instrument_pytorch(self) -> None:
        """Runs before every batch, because a workload may first import torch, or use the GPU, in its warm-up."""
        if "torch" in sys.modules:
            from . import pytorch

            pytorch.instrument(self._rank)


def _store_timeout(call: Call) -> float:
    """Return how many seconds a wait in the store may take during this call."""
    seconds = call.time_remaining()
    if seconds > _NO_DEADLINE_SECONDS:
        return DEFAULT_TIMEOUT

    if seconds > _MIN_SECONDS_FOR_MARGIN:
        return seconds - REPORT_MARGIN

    return seconds


@contextlib.contextmanager
def _thread_pinned_to(cpu: int) -> Iterator[None]:
    """Bind only the calling thread to a CPU. Pinning only reduces noise, so a failure is ignored."""
    original_cpus = os.sched_getaffinity(0)
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, {cpu})

    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, original_cpus)
