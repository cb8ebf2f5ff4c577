"""The handshake, and the gRPC server that passes gorun's calls to the main thread.

gRPC receives each call on a worker thread, and queues it. The main thread runs the queue, because CUDA contexts,
signal handlers and much of PyTorch's state belong to one thread.

grpc is imported inside functions, because it reads the variables that `serve` sets as it loads.
"""

import os
import queue
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from concurrent import futures
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from . import plugin_pb2 as pb
from .errors import Unimplemented, UsageError
from .interposer import Interposer, InterposerService
from .workload import Workload
from .workload_service import WorkloadService

if TYPE_CHECKING:
    import grpc

PROTOCOL_VERSION = 1
COOKIE_KEY = "GORUN_PLUGIN"
COOKIE_VALUE = "b2f0c1de-workloads-and-interposers"
HANDSHAKE_FD = 3
MAX_MESSAGE = 64 << 20
# The most characters of an error that gorun is sent. A gRPC status travels in a header, which has a small limit.
MAX_ERROR = 2000

_WORKER_THREADS = 4
_SHUTDOWN_GRACE_SECONDS = 1

Service = WorkloadService | InterposerService
# The main thread's work. None tells it to stop.
Calls = queue.SimpleQueue[Callable[[], None] | None]


def serve(plugin: type[Workload] | type[Interposer]) -> None:
    """Serve the class to gorun, and return when gorun has finished with it."""
    if not isinstance(plugin, type) or not issubclass(plugin, Workload | Interposer):
        raise TypeError(f"serve takes a subclass of gorun.Workload or gorun.Interposer, not {plugin!r}")

    if os.environ.get(COOKIE_KEY) != COOKIE_VALUE:
        sys.exit(f"{sys.argv[0]} is a gorun plugin, which gorun starts; try: gorun plugin check {sys.argv[0]}")

    _configure_process()

    instance = plugin()
    if isinstance(instance, Workload):
        _run_server(WorkloadService(instance))
    else:
        _run_server(InterposerService(instance))


def _configure_process() -> None:
    os.set_inheritable(HANDSHAKE_FD, False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # gorun decides when the plugin ends

    # Standard output is a pipe, and what a rank printed before it was killed must not be lost.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(line_buffering=True)

    # A data loader's forked workers never use gRPC, whose fork handlers would only print warnings.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")


def _run_server(service: Service) -> None:
    import grpc

    calls: Calls = queue.SimpleQueue()
    server = grpc.server(
        futures.ThreadPoolExecutor(_WORKER_THREADS),
        handlers=[_service_handler(service, calls), _shutdown_handler(calls)],
        options=[("grpc.max_receive_message_length", MAX_MESSAGE)],
    )

    # The names are short because a Unix socket's path may have only about 100 bytes.
    socket_dir = tempfile.mkdtemp(prefix="", dir=os.environ.get("PLUGIN_UNIX_SOCKET_DIR"))
    socket_path = os.path.join(socket_dir, "s")
    server.add_insecure_port("unix:" + quote(os.fsencode(socket_path)))
    server.start()

    os.write(HANDSHAKE_FD, os.fsencode(f"1|{PROTOCOL_VERSION}|unix|{socket_path}|grpc\n"))

    while call := calls.get():
        call()

    server.stop(grace=_SHUTDOWN_GRACE_SECONDS).wait()


def _service_handler(service: Service, calls: Calls) -> "grpc.GenericRpcHandler":
    """Route each call of the protocol, such as Setup, to the service's method of that name, such as setup."""
    import grpc

    handlers = {}
    for method in service.descriptor.methods:
        handlers[method.name] = grpc.unary_unary_rpc_method_handler(
            _on_main_thread(getattr(service, method.name.lower()), calls),
            request_deserializer=getattr(pb, method.input_type.name).FromString,
            response_serializer=getattr(pb, method.output_type.name).SerializeToString,
        )

    return grpc.method_handlers_generic_handler(service.descriptor.full_name, handlers)


def _shutdown_handler(calls: Calls) -> "grpc.GenericRpcHandler":
    """Serve go-plugin's Shutdown call, whose request and response are empty."""
    import grpc

    def shut_down(request: bytes, context: grpc.ServicerContext) -> bytes:
        calls.put(None)
        return b""

    handlers = {"Shutdown": grpc.unary_unary_rpc_method_handler(shut_down)}
    return grpc.method_handlers_generic_handler("plugin.GRPCController", handlers)


def _on_main_thread(method: Callable[[Any, Any], object], calls: Calls) -> Callable[[object, Any], object]:
    """Return a gRPC handler that queues the method for the main thread, and waits for its response."""
    import grpc

    def handle(request: object, context: grpc.ServicerContext) -> object:
        response: futures.Future[object] = futures.Future()

        def call() -> None:
            if not response.set_running_or_notify_cancel():
                return

            try:
                response.set_result(method(request, context))
            except BaseException as error:  # includes sys.exit(), which would otherwise leave the call unanswered
                response.set_exception(error)

        context.add_callback(response.cancel)
        calls.put(call)

        try:
            error = response.exception()
        except futures.CancelledError:
            return context.abort(grpc.StatusCode.CANCELLED, "the call was cancelled")

        if error is not None:
            _abort(context, error)

        return response.result()

    return handle


def _abort(context: "grpc.ServicerContext", error: BaseException) -> None:
    """End the call with the gRPC status that the exception stands for. This always raises."""
    import grpc

    if isinstance(error, UsageError):
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, _status_text(str(error)))

    if isinstance(error, Unimplemented):
        context.abort(grpc.StatusCode.UNIMPLEMENTED, _status_text(str(error)))

    # A call that gorun has cancelled fails only because of that, so its traceback is of no interest.
    if context.is_active():
        sys.stderr.write("".join(traceback.format_exception(error)))

    context.abort(grpc.StatusCode.UNKNOWN, _status_text(_summarize(error)))


def _summarize(error: BaseException) -> str:
    """Name the exception, and the innermost line of its traceback that is outside this package."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    sdk_dir = os.path.dirname(__file__)

    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if os.path.dirname(frame.filename) != sdk_dir:
            return f"{text} ({frame.filename}:{frame.lineno})"

    return text


def _status_text(text: str) -> str:
    """Make text short enough for a gRPC status, and valid UTF-8."""
    return text[:MAX_ERROR].encode(errors="backslashreplace").decode()
