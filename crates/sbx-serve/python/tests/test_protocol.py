import json
import subprocess

import pytest
from support import is_running, sbx, sleeper, wait_until

from sbx_sandbox import _binary


@pytest.fixture
def server(project):
    with subprocess.Popen(
        [_binary.find(), "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        yield server
    assert server.returncode == 0


def send(server, line):
    server.stdin.write(line + b"\n")
    server.stdin.flush()


def request(number, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()


def answer(server, line):
    send(server, line)
    return json.loads(server.stdout.readline())


def test_every_bad_line_gets_an_answer(server):
    for line, number, code in [
        (b"nonsense", None, -32700),
        (b"\xff", None, -32700),
        (b'{"id": 1, "method": "a', 1, -32700),
        (b"[" * 100000, None, -32600),
        (b"7", None, -32600),
        (b'{"id": 2, "method": "file.stat"}', 2, -32600),
        (request("x", "absent"), "x", -32601),
        (request(None, "file.stat"), None, -32602),
        (request(3, "file.write", sandbox=1, path="a", data="*"), 3, -32602),
        (request(4, "file.stat", sandbox=1, path="\ud800"), 4, -32602),
        (b"\r\n" + request(5, "file.stat", sandbox=1, path="a") + b"\r", 5, -32000),
    ]:
        response = answer(server, line)
        assert (response["id"], response["error"]["code"]) == (number, code), line[:80]


def test_a_request_past_a_limit_is_told_the_limit(server):
    start = request(1, "file.write", data="").removesuffix(b'"}}')
    response = answer(server, start + b"A" * (256 << 20) + b'"}}')
    assert response["id"] == 1 and "256 MiB" in response["error"]["message"]
    response = answer(server, request(2, "file.read", sandbox=1, path="a", size=1 << 40))
    assert "64 MiB" in response["error"]["message"]


def test_a_call_is_cancelled_and_the_pipes_end_stops_every_sandbox(server):
    commands = [sleeper() for _ in range(3)]
    for number, command in enumerate(commands):
        assert "result" in answer(server, request(0, "sandbox.open", sandbox=number, options={}))
        send(server, request(command, "command.run", sandbox=number, command=command))
    wait_until(lambda: all(map(is_running, commands)))
    assert (
        "open already"
        in answer(server, request(0, "sandbox.open", sandbox=0, options={}))["error"]["message"]
    )
    assert (
        "this id"
        in answer(server, request(commands[0], "sandbox.close", sandbox=0))["error"]["message"]
    )
    cancel = {"jsonrpc": "2.0", "method": "cancel", "params": {"id": commands[0]}}
    assert answer(server, json.dumps(cancel).encode())["error"]["data"]["kind"] == "cancelled"
    assert list(map(is_running, commands)) == [False, True, True]
    server.communicate()
    assert not any(map(is_running, commands))


def test_the_schema_has_every_flag_of_run():
    options = json.loads(sbx("serve", "--schema"))["$defs"]["Options"]["properties"]
    flags = {
        word
        for line in sbx("run", "-h").splitlines()
        for word in line.split()[:2]
        if word.startswith("--")
    }
    names = {flag[2:].replace("-", "_") for flag in flags}
    # These are about one command and its result, and `project` stands for --dir.
    assert (
        names - options.keys() <= {"command", "dir", "help", "json", "report"} and len(names) > 40
    )


def test_at_the_limit_of_calls_a_sandbox_can_still_be_closed(server):
    answer(server, request(0, "sandbox.open", sandbox=0, options={}))
    process = answer(server, request(0, "process.spawn", sandbox=0, command="cat"))["result"]
    for number in range(4097):
        send(server, request(number, "process.read", sandbox=0, process=process))
    assert "4096" in json.loads(server.stdout.readline())["error"]["message"]
    send(server, request("close", "sandbox.close", sandbox=0))
    assert "result" in next(it for it in map(json.loads, server.stdout) if it["id"] == "close")
    server.communicate()


def test_bytes_travel_as_base64_or_attached(server):
    answer(server, request(0, "sandbox.open", sandbox=0, options={}))
    write = request(1, "file.write", sandbox=0, path="a")[:-1] + b', "attachment": 2}'
    assert answer(server, write + b"\n\xff")["result"] is None
    answer(server, request(2, "file.write", sandbox=0, path="a", data="YQ==", append=True))
    assert answer(server, request(3, "file.read", sandbox=0, path="a", size=9))["result"] == "/wph"
    read = answer(server, request(4, "file.read", sandbox=0, path="a", size=9, attach=True))
    assert server.stdout.read(read["attachment"]) == b"\xff\na"


def test_the_attachment_of_an_unreadable_request_is_never_taken_for_requests(project):
    attached = request(2, "sandbox.open", sandbox=0, options={}) + b"\n"
    line = b'{"id": 1, "method": 5, "attachment": %d}\n' % len(attached)
    ran = subprocess.run([_binary.find(), "serve"], input=line + attached, capture_output=True)
    assert (ran.returncode, ran.stdout) == (125, b"")
    assert b"attachment" in ran.stderr
