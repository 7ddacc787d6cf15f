"""A stock C-core client and server that speaks the line protocol of ../process_test.go."""

import base64
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypedDict

import grpc
import grpc.experimental


class Call(TypedDict):
    channel: int
    target: str
    method: str
    headers: dict[str, str] | None
    timeoutSeconds: float


class Serve(TypedDict):
    address: str
    method: str
    response: str


class Outcome(Protocol):
    """A finished call, which is both a grpc.Call and a grpc.Future."""

    def code(self) -> grpc.StatusCode: ...
    def details(self) -> str | None: ...
    def result(self) -> bytes: ...
    def initial_metadata(self) -> tuple[tuple[str, str], ...] | None: ...


channels: dict[int, grpc.Channel] = {}
servers: list[grpc.Server] = []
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
        credentials = grpc.xds_channel_credentials(grpc.experimental.insecure_channel_credentials())
        channels[call["channel"]] = grpc.secure_channel(call["target"], credentials)
    method = channels[call["channel"]].unary_unary(call["method"])
    metadata = tuple((call["headers"] or {}).items())
    future = method.future(b"", timeout=call["timeoutSeconds"], metadata=metadata)
    future.add_done_callback(lambda outcome: report(command_id, outcome))


def start_server(command_id: int, serve: Serve) -> None:
    service, method = serve["method"].strip("/").split("/")
    answer = grpc.unary_unary_rpc_method_handler(lambda _request, _context: base64.b64decode(serve["response"]))
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(service, {method: answer})], xds=True)
    server.add_secure_port(serve["address"], grpc.xds_server_credentials(grpc.insecure_server_credentials()))
    server.start()
    servers.append(server)
    with output:
        print(json.dumps({"id": command_id}), flush=True)


def main() -> None:
    for line in sys.stdin:
        command = json.loads(line)
        if "serve" in command:
            start_server(command["id"], command["serve"])
        else:
            start_call(command["id"], command["call"])


if __name__ == "__main__":
    main()
