"""Uses every tool of `sbx mcp`. Arguments: the client's mode, sbx, and a file that is not granted."""

import asyncio
import os
import sys

from mcp import Client, MCPError, StdioServerParameters

MODE, SBX, SECRET = sys.argv[1:]
TOOLS = ["run_command", "run_code", "read_file", "write_file", "capabilities"]


def connect(*flags):
    server = StdioServerParameters(command=SBX, args=["mcp", *flags], env=dict(os.environ))
    return Client(server, mode=MODE, read_timeout_seconds=60)


async def call(client, tool, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails and result.content[0].text, result
    return result.structured_content


async def commands(client):
    async def run(command, **rest):
        return await call(client, "run_command", command=command, **rest)

    await run("echo kept >/tmp/a; cat")
    assert (await run("cat /tmp/a; exit 3", fails=True))["stdout"] == "kept\n"
    long = await run("seq 200000")
    assert long["truncated"] and len(long["stdout"]) < 34000 and long["stdout"].endswith("200000\n")
    assert (await run("sleep 100", timeout_seconds=0.1, fails=True))["status"] == "timed_out"
    for bad in [{"timeout_seconds": -1}, {"allow_host": "example.invalid"}]:
        assert (await run("true", fails=True, **bad))["error"]["kind"]

    # Neither can end unless the other is running.
    await asyncio.gather(run("mkfifo /tmp/f; cat /tmp/f"), run("until test -p /tmp/f; do sleep .02; done; echo >/tmp/f"))

    doomed = asyncio.create_task(run("sleep 100 & echo $! >/tmp/pid; wait"))
    await run("until test -s /tmp/pid; do sleep .02; done")
    doomed.cancel()
    await run("while test -e /proc/$(cat /tmp/pid); do sleep .02; done", timeout_seconds=30)


async def files(client):
    await call(client, "write_file", path="new/-f", content="one\r\ntwo\né")
    assert (await call(client, "read_file", path="new/-f"))["content"] == "one\r\ntwo\né"
    assert (await call(client, "read_file", path="new/-f", first_line=2, lines=1))["content"] == "two\n"
    await call(client, "read_file", path="new", fails=True)
    denied = await call(client, "read_file", path=SECRET, fails=True)
    assert denied["content"] == "" and "--read" in denied["denials"][0]["hint"], denied
    await call(client, "write_file", path="/usr/new", content="", fails=True)
    await call(client, "write_file", path="/tmp/big", content="x" * 3_000_000)
    assert (await call(client, "run_command", command="wc -c </tmp/big"))["stdout"] == "3000000\n"


async def main():
    async with connect() as client:
        assert (client.protocol_version >= "2026") == (MODE == "auto"), client.protocol_version
        assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS
        await commands(client)
        await files(client)
        code = await call(client, "run_code", language="python", code="return n + 1", input={"n": 2})
        assert code["value"] == 3, code
        assert (await call(client, "capabilities"))["runtimes"]["python3"]["available"]
        try:
            await client.call_tool("diff", {})
            raise AssertionError("there is a diff without --cow")
        except MCPError as error:
            assert error.code == -32602

    async with connect("--cow", "--timeout", "1s") as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS + ["diff"]
        slow = await call(client, "run_command", command="sleep 30", timeout_seconds=99, fails=True)
        assert slow["status"] == "timed_out"

    async with connect("--cow") as client:
        result = await call(client, "run_command", command="echo held >>README")
        assert result["changes"] == [{"path": "README", "kind": "modified"}], result
        assert "\n+held\n" in (await call(client, "diff"))["diff"]
        assert (await call(client, "run_command", command="true"))["changes"] == []
        assert "+held" in (await call(client, "diff", paths=["README"]))["diff"]
        assert "typo" in (await call(client, "diff", paths=["typo"], fails=True))["error"]["message"]


asyncio.run(main())
