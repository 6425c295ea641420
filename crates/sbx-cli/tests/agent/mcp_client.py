"""Uses every tool of `sbx mcp`. Arguments: the client's mode, sbx, and a file that is not granted."""

import asyncio
import base64
import os
import sys

from mcp import Client, MCPError, StdioServerParameters

MODE, SBX, SECRET = sys.argv[1:]
TOOLS = [
    "run_command",
    "run_code",
    "read_file",
    "write_file",
    "edit_file",
    "list_files",
    "search_files",
]
TOOLS += ["start_job", "read_job", "kill_job", "capabilities"]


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
    await asyncio.gather(
        run("mkfifo /tmp/f; cat /tmp/f"),
        run("until test -p /tmp/f; do sleep .02; done; echo >/tmp/f"),
    )

    doomed = asyncio.create_task(run("sleep 100 & echo $! >/tmp/pid; wait"))
    await run("until test -s /tmp/pid; do sleep .02; done")
    doomed.cancel()
    await run("while test -e /proc/$(cat /tmp/pid); do sleep .02; done", timeout_seconds=30)


async def files(client):
    await call(client, "write_file", path="new/-f", content="one\r\ntwo\né")
    assert (await call(client, "read_file", path="new/-f"))["content"] == "one\r\ntwo\né"
    assert (await call(client, "read_file", path="new/-f", first_line=2, lines=1))[
        "content"
    ] == "two\n"
    await call(client, "read_file", path="new", fails=True)
    denied = await call(client, "read_file", path=SECRET, fails=True)
    assert denied["content"] == "" and "--read" in denied["denials"][0]["hint"], denied
    await call(client, "write_file", path="/usr/new", content="", fails=True)
    await call(client, "write_file", path="/tmp/big", content="x" * 3_000_000)
    assert (await call(client, "run_command", command="wc -c </tmp/big"))["stdout"] == "3000000\n"


async def printed(client, command, **rest):
    return (await call(client, "run_command", command=command, **rest))["stdout"]


async def paths(client):
    for path in ["~/a b", "$HOME/c", "${HOME}/d"]:
        await call(client, "write_file", path=path, content=path[-1])
    for name in ["$id.tsx", "it's $(x)", "~x"]:
        await call(client, "write_file", path=name, content="e", cwd="~")
    assert await printed(client, "cat a\\ b c d '$id.tsx' it* ./~x", cwd="~") == "bcdeee"
    assert (await call(client, "run_code", language="bash", code="pwd", cwd="/usr"))[
        "value"
    ] == "/usr"
    assert (
        "UNSET"
        in (await call(client, "write_file", path="$UNSET/x", content="", fails=True))["stderr"]
    )
    assert (
        "absent"
        in (await call(client, "run_command", command="true", cwd="absent", fails=True))["stderr"]
    )


async def binary(client):
    async def write(path, data):
        await call(
            client, "write_file", path=path, content=base64.encodebytes(data).decode(), base64=True
        )

    png = b"\x89PNG\r\n\x1a\n" + os.urandom(200_000) + b"IEND"
    await write("/tmp/shot", png)
    image = (await client.call_tool("read_file", {"path": "/tmp/shot"})).content[1]
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", png)
    await write("/tmp/shot", png * 20)
    assert (
        "KiB" in (await call(client, "read_file", path="/tmp/shot", fails=True))["error"]["message"]
    )
    await write("/tmp/blob", png[:8] + bytes(range(256)) * 99)
    assert len((await client.call_tool("read_file", {"path": "/tmp/blob"})).content) == 1
    assert len(str(await call(client, "read_file", path="/tmp/blob"))) < 1000
    assert (
        len(
            str(
                await call(
                    client, "run_command", command="cat /tmp/blob; head -c 9999 /dev/zero >&2"
                )
            )
        )
        < 1000
    )
    await write("/tmp/latin", "café au lait\n".encode("latin-1") * 200)
    assert (await call(client, "read_file", path="/tmp/latin"))["content"].count("au lait") == 200
    await call(
        client, "write_file", path="/tmp/blob", content="not base64!", base64=True, fails=True
    )


async def edits(client):
    async def edit(old, new, **rest):
        return await call(client, "edit_file", path="/tmp/e", old_text=old, new_text=new, **rest)

    await printed(
        client,
        r"(printf 'caf\351\r\n'; seq -f '<%g>' 20000 | sed 's/$/\r/') >/tmp/e; chmod 750 /tmp/e",
    )
    await asyncio.gather(*[edit(f"<{n}>\n", f"[{n}]\nnew\n") for n in range(1, 9)])
    assert "more than once" in (await edit("<", "(", fails=True))["error"]["message"]
    await edit("absent", "", fails=True)
    assert (await edit("<", "(", replace_all=True))["replaced"] == 19992
    check = r"grep -ac $'^new\r$' /tmp/e; head -c 4 /tmp/e | od -An -tx1; tail -n 1 /tmp/e; stat -c %a /tmp/e"
    assert await printed(client, check) == "8\n 63 61 66 e9\n(20000>\r\n750\n"
    await call(client, "edit_file", path="/tmp/absent", old_text="a", new_text="b", fails=True)
    await printed(client, "test ! -e /tmp/absent")


async def searches(client):
    async def found(tool, **arguments):
        result = await call(client, tool, cwd="/tmp/s", **arguments)
        return result.get("paths", result.get("matches")).split()

    await printed(
        client,
        "mkdir -p /tmp/s/{src/a,node_modules}; cd /tmp/s; echo Hit | tee .x src/a/b.rs node_modules/c.rs",
    )
    assert await found("list_files") == [".x", "node_modules/", "src/"]
    assert await found("list_files", path="src", depth=2) == ["src/a/", "src/a/b.rs"]
    assert await found("list_files", name="**/*.rs") == ["src/a/b.rs"]
    assert sorted(await found("search_files", pattern="h(it|at)", ignore_case=True)) == [
        ".x:1:Hit",
        "src/a/b.rs:1:Hit",
    ]
    assert await found("search_files", pattern="Hit", name="*.rs", path="node_modules") == [
        "node_modules/c.rs:1:Hit"
    ]
    assert await found("search_files", pattern="Hit", path=".x") == [".x:1:Hit"]
    assert await found("search_files", pattern="-miss") == []
    for bad in [{"pattern": "("}, {"pattern": r"\d"}, {"pattern": "a", "name": "*.{c,h}"}]:
        await call(client, "search_files", fails=True, **bad)
    await printed(client, r"printf 'caf\351 odd\n%0900d odd\n' >/tmp/s/long")
    assert [word[-5:] for word in await found("search_files", pattern="odd")] == [
        ":caf\ufffd",
        "odd",
        "00000",
        "[cut]",
    ]
    await call(client, "search_files", pattern="a", path="absent", fails=True)
    await call(client, "list_files", path="absent", fails=True)


async def jobs(client):
    job = await call(
        client,
        "start_job",
        command="mkfifo go; echo ready; cat go; echo done >&2; exit 3",
        cwd="/tmp",
    )
    while (read := await call(client, "read_job", id=job["id"], wait_seconds=0.02))["output"] == "":
        pass
    assert (read["status"], read["output"]) == ("running", "ready\n"), read
    await printed(client, ": >/tmp/go")
    read = await call(client, "read_job", id=job["id"], wait_seconds=30, fails=True)
    assert (read["exit_code"], read["output"]) == (3, "done\n"), read

    job = await call(client, "start_job", command="seq 200000; sleep 100 & echo $! >/tmp/job")
    await printed(client, "until test -s /tmp/job; do sleep .02; done")
    read = await call(client, "kill_job", id=job["id"])
    assert (
        read["truncated"] and read["output"].endswith("200000\n") and read["status"] != "running"
    ), read
    await printed(
        client, "while test -e /proc/$(cat /tmp/job); do sleep .02; done", timeout_seconds=30
    )
    await call(client, "read_job", id=99, fails=True)

    job = await call(client, "start_job", command=f"cat {SECRET}")
    assert (
        "--read"
        in (await call(client, "read_job", id=job["id"], wait_seconds=30, fails=True))["denials"][
            0
        ]["hint"]
    )


async def progress(client):
    heard = asyncio.Event()

    async def hear(*_):
        heard.set()

    waiting = {"command": "until test -e /tmp/heard; do sleep .02; done"}
    slow = asyncio.create_task(client.call_tool("run_command", waiting, progress_callback=hear))
    await asyncio.wait_for(heard.wait(), 30)
    await printed(client, "touch /tmp/heard")
    assert not (await slow).is_error


async def main():
    async with connect() as client:
        assert (client.protocol_version >= "2026") == (MODE == "auto"), client.protocol_version
        assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS
        await commands(client)
        await files(client)
        for part in [paths, binary, edits, searches, jobs, progress]:
            await part(client)
        code = await call(
            client, "run_code", language="python", code="return n + 1", input={"n": 2}
        )
        assert code["value"] == 3, code
        assert (await call(client, "capabilities"))["runtimes"]["python3"]["available"]
        try:
            await client.call_tool("diff", {})
            raise AssertionError("there is a diff without --cow")
        except MCPError as error:
            assert error.code == -32602

    async with connect("--max-file-size", "100k") as client:
        with open("large", "w") as large:
            large.write("first\n" + "x" * 200_000)
        refused = await call(
            client, "edit_file", path="large", old_text="first", new_text="", fails=True
        )
        assert os.path.getsize("large") == 200_006 and not os.path.exists("large.sbx-draft"), (
            refused
        )
        os.remove("large")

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
        assert (
            "typo" in (await call(client, "diff", paths=["typo"], fails=True))["error"]["message"]
        )


asyncio.run(main())
