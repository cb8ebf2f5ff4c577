"""A client of the rendezvous store, through which a job's ranks meet."""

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


class StoreError(Exception):
    """The store refused an operation, or cannot be reached."""


class StoreTimeout(StoreError):
    """A missed deadline, after which the store is still usable. `missing` lists the ranks that had not come."""

    def __init__(self, text: str, missing: Sequence[int]) -> None:
        who = f"missing rank{'s' * (len(missing) > 1)} {', '.join(map(str, missing))}"
        super().__init__(f"{text}; {who if missing else 'every rank is waiting for it'}")
        self.missing = list(missing)


class Store:
    """One rank's connection. A `timeout` is in seconds; by default, the time left to the call from gorun."""

    def __init__(self, address: str, secret: str, scope: str, rank: int, size: int) -> None:
        self.default_timeout: Callable[[], float] = lambda: DEFAULT_TIMEOUT
        self._scope, self._rank, self._size = scope, rank, size
        self._rounds: collections.Counter[str] = collections.Counter()
        self._lock = threading.Lock()
        host, _, port = address.rpartition(":")
        try:
            self._socket = socket.create_connection((host.strip("[]"), int(port)), _GREETING_TIMEOUT)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._reader = self._socket.makefile("rb")
            try:
                self._introduce(secret)
            except BaseException:
                self.close()
                raise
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

    def _introduce(self, secret: str) -> None:
        challenge, nonce = self._receive(), secrets.token_hex(16)
        if (theirs := challenge.get("gorun_rendezvous")) != VERSION:
            raise ValueError(
                f"it speaks version {theirs} and this SDK {VERSION}; use the SDK of the gorun that you run"
            )

        def proof(role: str) -> str:
            mac = hmac.digest(secret.encode(), f"{role} {challenge['nonce']} {nonce}".encode(), "sha256")
            return base64.b64encode(mac).decode()

        self._send({"gorun_rendezvous": VERSION, "nonce": nonce, "proof": proof("client")})
        if not hmac.compare_digest(self._receive().get("proof", ""), proof("server")):
            raise ValueError("the job's secret does not match")

    def _call(self, op: str, keys: Sequence[str], value: bytes, timeout: float | None) -> list[bytes]:
        what = f"rendezvous {op} {', '.join(keys)}"
        if len(value) > MAX_VALUE:
            raise StoreError(f"{what}: {len(value)} bytes is over the limit of {MAX_VALUE}")
        timeout = max(0.0, self.default_timeout() if timeout is None else timeout)
        request = {
            "op": op,
            "keys": [f"{self._scope}/{key}" for key in keys],
            "value": base64.b64encode(value).decode(),
            "rank": self._rank,
            "size": self._size,
            "timeout_ms": int(timeout * 1000),
        }
        with self._lock:
            if op in ("barrier", "gather", "allgather"):
                request["round"] = self._rounds[keys[0]]
                self._rounds[keys[0]] += 1
            try:
                self._socket.settimeout(timeout + _REPLY_GRACE)
                self._send(request)
                parts = [self._receive()]
                while parts[-1].get("more"):
                    parts.append(self._receive())
            except (OSError, ValueError) as error:
                self.close()  # the rest of the reply would be taken for the next one
                raise StoreError(f"{what}: {error}") from error
        reply = parts[-1]
        if reply.get("timed_out"):
            raise StoreTimeout(f"{what}: {reply['error']} within {timeout:.3g}s", reply.get("missing", []))
        if reply.get("error"):
            raise StoreError(f"{what}: {reply['error']}")
        return [base64.b64decode(encoded or "") for part in parts for encoded in part.get("values", [])]

    def _send(self, message: object) -> None:
        body = json.dumps(message).encode()
        self._socket.sendall(len(body).to_bytes(4, "big") + body)

    def _receive(self) -> dict[str, Any]:
        size = int.from_bytes(self._read(4), "big")
        if size > _MAX_MESSAGE:
            raise ValueError(f"a message of {size} bytes is over the limit of {_MAX_MESSAGE}")
        return dict(json.loads(self._read(size)))

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise ConnectionError("the store closed the connection")
        return data
