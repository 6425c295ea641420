"""Serves HTTP/1.1, HTTP/2 and WebSockets on the loopback of a new network namespace while the
command in the arguments runs, and notes each request in requests.log."""

import asyncio
import base64
import fcntl
import gzip
import json
import os
import socket
import struct
import subprocess
import sys

import hypercorn.asyncio

HERE = os.path.dirname(__file__)
sys.path.insert(0, HERE)
import providers  # noqa: E402

released = asyncio.Semaphore(0)


async def reply(send, chunks, status=200, headers=(), trailers=()):
    pairs = [(name.encode(), value.encode()) for name, value in headers]
    await send(
        {
            "type": "http.response.start",
            "status": status,
            "headers": pairs,
            "trailers": bool(trailers),
        }
    )
    for chunk in chunks:
        if chunk is released:
            await released.acquire()
        else:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body"})
    if trailers:
        await send({"type": "http.response.trailers", "headers": trailers})


async def git(send, scope, headers, body):
    if "authorization" not in headers:
        return await reply(send, [], 401, [("www-authenticate", 'Basic realm="git"')])
    variables = {
        "GIT_PROJECT_ROOT": HERE + "/git",
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "me",
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": scope["path"],
        "QUERY_STRING": scope["query_string"].decode(),
        "CONTENT_TYPE": headers.get("content-type", ""),
    }
    output = subprocess.check_output(
        ["git", "http-backend"], input=body, env=os.environ | variables
    )
    head, _, rest = output.partition(b"\r\n\r\n")
    await reply(send, [rest], headers=[line.split(": ") for line in head.decode().split("\r\n")])


async def respond(send, scope, headers, body):
    key, path = headers.get("authorization", ""), scope["path"]
    if ".git/" in path:
        await git(send, scope, headers, body)
    elif provider := providers.BY_PATH.get(path):
        events = [
            f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in provider(json.loads(body))
        ]
        await reply(send, map(str.encode, events), headers=[("content-type", "text/event-stream")])
    elif path.startswith("/api/claude_code/"):
        await reply(send, [], 404)
    elif path == "/echo":
        length = [("content-length", str(len(key))), ("x-echo", key)]
        await reply(send, [key.encode()], headers=length)
    elif path == "/bytewise":
        await reply(send, [letter.encode() for letter in key])
    elif path == "/encoded":
        await reply(send, [base64.b64encode(b"key " + key.encode() + b" end")])
    elif path == "/trailer":
        await reply(send, [], trailers=[(b"x-echo", key.encode())])
    elif path in ("/gzip", "/br"):
        packed = gzip.compress(b" " * 3_000_000 + key.encode())
        await reply(send, [packed[:-20], packed[-20:]], headers=[("content-encoding", path[1:])])
    elif path == "/events":
        await reply(send, [b"data: one\n\n", released, f"data: {key}\n\n".encode()])
    elif path == "/release":
        released.release()
        await reply(send, [])
    elif path == "/elsewhere":
        await reply(send, [], 307, [("location", "https://other.test/")])
    elif path == "/current":
        with open(HERE + "/key") as current:
            await reply(send, [], 200 if key == current.read().strip() else 401)
    elif path == "/index/config.json":
        await reply(send, [b'{"dl": "https://api.test", "api": "https://api.test"}'])
    else:
        await reply(send, [b'{"users": []}\n'], headers=[("content-type", "application/json")])


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        return
    headers = {name.decode(): value.decode() for name, value in scope["headers"]}
    body, message = b"", {"more_body": True}
    while message.get("more_body"):
        message = await receive()
        body += message.get("body", b"")
    with open(HERE + "/requests.log", "a") as log:
        target = (scope["raw_path"] + b"?" + scope["query_string"]).decode().rstrip("?")
        noted = {"method": scope.get("method"), "target": target, "version": scope["http_version"]}
        print(
            json.dumps(noted | {"headers": headers, "body": body.decode(errors="replace")}),
            file=log,
        )
    if scope["type"] == "http":
        await respond(send, scope, headers, body)
    elif scope["path"] == "/socket":
        await send({"type": "websocket.accept"})
        while text := (await receive()).get("text"):
            await send({"type": "websocket.send", "text": text + headers["authorization"]})
    else:
        await send({"type": "websocket.accept"})
        while text := (await receive()).get("text"):
            for event in providers.openai(json.loads(text)):
                await send({"type": "websocket.send", "text": json.dumps(event)})


async def main():
    SIOCSIFFLAGS, IFF_UP = 0x8914, 1
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    secure, plain = (socket.create_server(("0.0.0.0", port)).detach() for port in (443, 80))
    config = hypercorn.Config.from_mapping(
        bind=[f"fd://{secure}"],
        insecure_bind=[f"fd://{plain}"],
        certfile=HERE + "/server.pem",
        keyfile=HERE + "/server.key",
        keep_alive_timeout=600,
        errorlog=HERE + "/origin.log",
    )

    async def run_command():
        os._exit(await asyncio.to_thread(subprocess.call, sys.argv[1:]))

    await hypercorn.asyncio.serve(app, config, shutdown_trigger=run_command)


asyncio.run(main())
