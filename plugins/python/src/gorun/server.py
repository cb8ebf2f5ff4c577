"""The handshake, and the gRPC server that passes gorun's calls to the main thread."""

import os
import queue
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from concurrent import futures
from typing import Any
from urllib.parse import quote

from . import plugin_pb2 as pb
from .errors import Unimplemented, UsageError
from .interposer import Interposer, InterposerService
from .workload import Workload
from .workload_service import WorkloadService

PROTOCOL_VERSION = 1
COOKIE_KEY, COOKIE_VALUE = "GORUN_PLUGIN", "b2f0c1de-workloads-and-interposers"
HANDSHAKE_FD = 3
MAX_MESSAGE = 64 << 20
# A status travels in a header, which has a small limit. The traceback on standard error has the rest.
MAX_ERROR = 2000

Service = WorkloadService | InterposerService
Calls = queue.SimpleQueue[Callable[[], None] | None]


def serve(plugin: type[Workload] | type[Interposer]) -> None:
    """Serve the class to gorun, and return when gorun has finished with it."""
    if not isinstance(plugin, type) or not issubclass(plugin, Workload | Interposer):
        raise TypeError(f"serve takes a subclass of gorun.Workload or gorun.Interposer, not {plugin!r}")
    if os.environ.get(COOKIE_KEY) != COOKIE_VALUE:
        sys.exit(f"{sys.argv[0]} is a gorun plugin, which gorun starts; try: gorun plugin check {sys.argv[0]}")
    os.set_inheritable(HANDSHAKE_FD, False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # gorun decides when the plugin ends
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(line_buffering=True)  # it is a pipe, and a killed rank's prints must not be lost
    # A data loader's forked workers never use gRPC, whose fork handlers would only complain.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    instance = plugin()
    _serve(WorkloadService(instance) if isinstance(instance, Workload) else InterposerService(instance))


def _serve(service: Service) -> None:
    import grpc  # only now, since it reads its variables as it loads

    calls: Calls = queue.SimpleQueue()

    def shut_down(request: bytes, context: grpc.ServicerContext) -> bytes:
        calls.put(None)
        return b""

    methods = {
        method.name: grpc.unary_unary_rpc_method_handler(
            _on_main_thread(getattr(service, method.name.lower()), calls),
            getattr(pb, method.input_type.name).FromString,
            getattr(pb, method.output_type.name).SerializeToString,
        )
        for method in service.descriptor.methods
    }
    handlers = [
        grpc.method_handlers_generic_handler(service.descriptor.full_name, methods),
        grpc.method_handlers_generic_handler(
            "plugin.GRPCController", {"Shutdown": grpc.unary_unary_rpc_method_handler(shut_down)}
        ),
    ]
    server = grpc.server(
        futures.ThreadPoolExecutor(4), handlers, options=[("grpc.max_receive_message_length", MAX_MESSAGE)]
    )
    path = os.path.join(tempfile.mkdtemp(prefix="", dir=os.environ.get("PLUGIN_UNIX_SOCKET_DIR")), "s")
    server.add_insecure_port("unix:" + quote(os.fsencode(path)))
    server.start()
    os.write(HANDSHAKE_FD, os.fsencode(f"1|{PROTOCOL_VERSION}|unix|{path}|grpc\n"))
    while call := calls.get():
        call()
    server.stop(grace=1).wait()


def _on_main_thread(method: Callable[[Any, Any], object], calls: Calls) -> Callable[[object, Any], object]:
    """CUDA contexts, signal handlers and much of PyTorch's state belong to one thread."""
    import grpc

    def handle(request: object, context: grpc.ServicerContext) -> object:
        answer: futures.Future[object] = futures.Future()

        def call() -> None:
            if not answer.set_running_or_notify_cancel():
                return
            try:
                answer.set_result(method(request, context))
            except BaseException as error:  # sys.exit() too, which would otherwise leave this call unanswered
                answer.set_exception(error)

        context.add_callback(answer.cancel)
        calls.put(call)
        try:
            error = answer.exception()
        except futures.CancelledError:
            return context.abort(grpc.StatusCode.CANCELLED, "the call was cancelled")
        if error is None:
            return answer.result()
        codes = {UsageError: grpc.StatusCode.INVALID_ARGUMENT, Unimplemented: grpc.StatusCode.UNIMPLEMENTED}
        for kind, code in codes.items():
            if isinstance(error, kind):
                return context.abort(code, _printable(str(error)))
        if context.is_active():
            sys.stderr.write("".join(traceback.format_exception(error)))
        return context.abort(grpc.StatusCode.UNKNOWN, _printable(_explain(error)))

    return handle


def _explain(error: BaseException) -> str:
    """Name the exception, and the innermost line outside this package."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if os.path.dirname(frame.filename) != os.path.dirname(__file__)]
    return f"{text} ({own[-1].filename}:{own[-1].lineno})" if own else text


def _printable(text: str) -> str:
    return text[:MAX_ERROR].encode(errors="backslashreplace").decode()
