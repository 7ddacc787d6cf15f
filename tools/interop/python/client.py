"""A stock C-core client that speaks the line protocol of ../process_test.go."""

import base64
import json
import sys
import threading
from typing import Protocol, TypedDict

import grpc


class Call(TypedDict):
    channel: int
    target: str
    method: str
    headers: dict[str, str] | None
    timeoutSeconds: float


class Outcome(Protocol):
    """A finished call, which is both a grpc.Call and a grpc.Future."""

    def code(self) -> grpc.StatusCode: ...
    def details(self) -> str | None: ...
    def result(self) -> bytes: ...
    def initial_metadata(self) -> tuple[tuple[str, str], ...] | None: ...


channels: dict[int, grpc.Channel] = {}
output = threading.Lock()


def report(command_id: int, outcome: Outcome) -> None:
    ok = outcome.code() == grpc.StatusCode.OK
    reply = {
        "id": command_id,
        "code": outcome.code().value[0],
        "message": outcome.details() or "",
        "body": base64.b64encode(outcome.result() if ok else b"").decode(),
        "setCookie": dict(outcome.initial_metadata() or ()).get("set-cookie", ""),
    }
    with output:
        print(json.dumps(reply), flush=True)


def start_call(command_id: int, call: Call) -> None:
    if call["channel"] not in channels:
        channels[call["channel"]] = grpc.insecure_channel(call["target"])
    method = channels[call["channel"]].unary_unary(call["method"])
    metadata = tuple((call["headers"] or {}).items())
    future = method.future(b"", timeout=call["timeoutSeconds"], metadata=metadata)
    future.add_done_callback(lambda outcome: report(command_id, outcome))


def main() -> None:
    for line in sys.stdin:
        command = json.loads(line)
        start_call(command["id"], command["call"])


if __name__ == "__main__":
    main()
