"""A client of the rendezvous store, which a job's ranks share. docs/protocol.md describes its messages."""

import base64
import collections
import hmac
import json
import secrets
import socket
import threading
from collections.abc import Callable, Sequence
from typing import Any

VERSION = 1
DEFAULT_TIMEOUT = 300.0
MAX_VALUE = 32 << 20

_GREETING_TIMEOUT = 20.0
_REPLY_GRACE = 5.0  # how long past a deadline the client waits to hear who was missing
_MAX_MESSAGE = MAX_VALUE // 3 * 4 + (1 << 20)  # a value in base64, and room for the rest
_LENGTH_BYTES = 4  # of the prefix that gives a message's length
_NONCE_BYTES = 16
_COLLECTIVE_OPS = ("barrier", "gather", "allgather")


class StoreError(Exception):
    """The store refused an operation, or cannot be reached."""


class StoreTimeout(StoreError):
    """A missed deadline, after which the store is still usable. `missing` lists the ranks that had not arrived."""

    def __init__(self, text: str, missing: Sequence[int]) -> None:
        super().__init__(f"{text}; {_describe_missing(missing)}")
        self.missing = list(missing)


def _describe_missing(ranks: Sequence[int]) -> str:
    if not ranks:
        return "every rank is waiting for it"

    noun = "rank" if len(ranks) == 1 else "ranks"
    return f"missing {noun} {', '.join(map(str, ranks))}"


class Store:
    """One rank's connection. Each `timeout` is in seconds, and defaults to the time left in gorun's current call."""

    def __init__(self, address: str, secret: str, scope: str, rank: int, size: int) -> None:
        self.default_timeout: Callable[[], float] = lambda: DEFAULT_TIMEOUT
        self._scope = scope
        self._rank = rank
        self._size = size
        self._rounds: collections.Counter[str] = collections.Counter()  # of barriers and gathers so far, by name
        self._lock = threading.Lock()  # held from a request until the end of its reply

        try:
            self._connect(address, secret)
        except (OSError, ValueError) as error:
            raise StoreError(f"rendezvous at {address}: {error}") from error

    def close(self) -> None:
        self._reader.close()
        self._socket.close()

    def set(self, key: str, value: bytes, timeout: float | None = None) -> None:
        """Store a value, replacing any earlier one."""
        self._call("set", [key], value, timeout)

    def get(self, key: str, timeout: float | None = None) -> bytes:
        """Wait until the key is set, and return its value."""
        return self._call("get", [key], b"", timeout)[0]

    def wait(self, *keys: str, timeout: float | None = None) -> None:
        """Wait until every key is set."""
        self._call("wait", keys, b"", timeout)

    def barrier(self, name: str, timeout: float | None = None) -> None:
        """Wait for every rank. Like the gathers, it may be repeated under one name."""
        self._call("barrier", [name], b"", timeout)

    def gather(self, name: str, value: bytes, timeout: float | None = None) -> list[bytes]:
        """Wait for every rank, and return their values in order on rank 0, and none elsewhere."""
        return self._call("gather", [name], value, timeout)

    def all_gather(self, name: str, value: bytes, timeout: float | None = None) -> list[bytes]:
        """Wait for every rank, and return their values in order."""
        return self._call("allgather", [name], value, timeout)

    def _connect(self, address: str, secret: str) -> None:
        host, _, port = address.rpartition(":")
        self._socket = socket.create_connection((host.strip("[]"), int(port)), _GREETING_TIMEOUT)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb")

        try:
            self._authenticate(secret)
        except BaseException:
            self.close()
            raise

    def _authenticate(self, secret: str) -> None:
        """Prove that we know the job's secret, and check that the server does, without sending it."""
        challenge = self._receive()

        server_version = challenge.get("gorun_rendezvous")
        if server_version != VERSION:
            raise ValueError(
                f"it speaks version {server_version} and this SDK {VERSION}; use the SDK of the gorun that you run"
            )

        nonce = secrets.token_hex(_NONCE_BYTES)

        def proof(role: str) -> str:
            mac = hmac.digest(secret.encode(), f"{role} {challenge['nonce']} {nonce}".encode(), "sha256")
            return base64.b64encode(mac).decode()

        self._send({"gorun_rendezvous": VERSION, "nonce": nonce, "proof": proof("client")})

        server_proof = self._receive().get("proof", "")
        if not hmac.compare_digest(server_proof, proof("server")):
            raise ValueError("the job's secret does not match")

    def _call(self, op: str, keys: Sequence[str], value: bytes, timeout: float | None) -> list[bytes]:
        """Do one operation, and return the values of its reply."""
        operation = f"rendezvous {op} {', '.join(keys)}"
        if len(value) > MAX_VALUE:
            raise StoreError(f"{operation}: {len(value)} bytes is over the limit of {MAX_VALUE}")

        if timeout is None:
            timeout = self.default_timeout()
        timeout = max(0.0, timeout)

        request = {
            "op": op,
            "keys": [f"{self._scope}/{key}" for key in keys],
            "value": base64.b64encode(value).decode(),
            "rank": self._rank,
            "size": self._size,
            "timeout_ms": int(timeout * 1000),
        }

        with self._lock:
            if op in _COLLECTIVE_OPS:
                request["round"] = self._rounds[keys[0]]
                self._rounds[keys[0]] += 1

            try:
                parts = self._exchange(request, timeout)
            except (OSError, ValueError) as error:
                self.close()  # the rest of this reply would be mistaken for the next one
                raise StoreError(f"{operation}: {error}") from error

        last = parts[-1]
        if last.get("timed_out"):
            raise StoreTimeout(f"{operation}: {last['error']} within {timeout:.3g}s", last.get("missing", []))

        if last.get("error"):
            raise StoreError(f"{operation}: {last['error']}")

        values = []
        for part in parts:
            for encoded in part.get("values", []):
                values.append(base64.b64decode(encoded or ""))

        return values

    def _exchange(self, request: object, timeout: float) -> list[dict[str, Any]]:
        """Send a request, and return the messages of its reply."""
        self._socket.settimeout(timeout + _REPLY_GRACE)
        self._send(request)

        parts = [self._receive()]
        while parts[-1].get("more"):
            parts.append(self._receive())

        return parts

    def _send(self, message: object) -> None:
        body = json.dumps(message).encode()
        self._socket.sendall(len(body).to_bytes(_LENGTH_BYTES, "big") + body)

    def _receive(self) -> dict[str, Any]:
        size = int.from_bytes(self._read_exactly(_LENGTH_BYTES), "big")
        if size > _MAX_MESSAGE:
            raise ValueError(f"a message of {size} bytes is over the limit of {_MAX_MESSAGE}")

        return dict(json.loads(self._read_exactly(size)))

    def _read_exactly(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise ConnectionError("the store closed the connection")

        return data
