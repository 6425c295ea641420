import asyncio
import concurrent.futures
import os
import pathlib
import re
import signal

import pytest
from support import is_running, serving, sleeper, wait_until

from sbx_sandbox import AsyncSandbox, Sandbox, SandboxClosedError, SandboxError


def read_until(process, text):
    seen = b""
    while text not in seen:
        seen += process.read().data
    return seen


def test_a_result_has_bytes_and_a_status(box):
    box.mkdir("sub")
    result = box.run(
        "cat; echo $A ${PWD##*/} >&2; exit 3", cwd="sub", env={"A": "é"}, stdin=b"\xff\0"
    )
    assert (result.stdout, result.stderr) == (b"\xff\0", "é sub\n".encode())
    assert (result.status, result.exit_code, result.truncated) == ("exited", 3, False)
    assert result.enforcement["network"].level == box.info.enforcement["network"].level
    assert box.run(["printf", "%s|", "a b", "$HOME", pathlib.Path("c")]).stdout == b"a b|$HOME|c|"
    killed = box.run("kill -TERM $$")
    assert (killed.status, killed.signal, killed.exit_code) == ("signaled", 15, 143)
    assert box.run("cat").stdout == b""


def test_merged_streams_keep_their_order(box):
    result = box.run("for n in $(seq 200); do echo $n >&$((n % 2 + 1)); done", merge_output=True)
    assert (result.stdout.split(), result.stderr) == ([b"%d" % n for n in range(1, 201)], b"")


def test_a_timeout_ends_the_tree_and_differs_from_its_exit_code(box):
    command = sleeper()
    assert box.run(f"setsid {command} & wait", timeout=0.3).status == "timed_out"
    assert not is_running(command)
    assert box.run("exit 124", timeout=60).status == "exited"


def test_a_call_returns_whatever_its_command_leaves_running(box):
    chatty = "(until [ -e go ]; do sleep 0.01; done; head -c 9000000 /dev/zero && touch $0) <&0 & echo hi"
    assert box.run(["bash", "-c", chatty, "one"], stdin=bytes(1 << 20)).stdout == b"hi\n"
    assert box.spawn(["bash", "-c", chatty, "two"]).wait().stdout == b"hi\n"
    box.write("go", "")
    wait_until(lambda: os.path.exists("one") and os.path.exists("two"))


def test_output_is_whole_or_says_so(project):
    with Sandbox() as box:
        result = box.run("head -c 5000000 /dev/zero")
        assert (len(result.stdout), result.truncated) == (5000000, False)
        unread = box.spawn("head -c 9000000 /dev/zero; echo end")
        assert unread.wait().truncated and unread.wait().stdout.endswith(b"\0end\n")
        with pytest.raises(SandboxError, match="dropped"):
            unread.read()
        assert unread.read().data
        partly = box.spawn("echo a; read; echo b")
        assert partly.read().data == b"a\n"
        with pytest.raises(TimeoutError):
            partly.wait(0.01)
        partly.close_stdin()
        assert partly.wait().stdout == b"b\n"
    with Sandbox(max_output="1k") as box:
        assert box.run("seq 9999").truncated


def test_errors_are_typed(box):
    with pytest.raises(FileNotFoundError, match="no-such"):
        box.run(["no-such"])
    box.write("plain", "")
    with pytest.raises(PermissionError):
        box.run(["./plain"])
    with pytest.raises(FileNotFoundError, match="absent"):
        box.run("true", cwd="absent")
    for wrong, kind in [
        ({"timeout": -1}, "invalid"),
        ({"timeout": 0}, "invalid"),
        ({"colour": 1}, "invalid"),
        ({"env": {"A=": "b"}}, "invalid"),
        ({"env": {"A": "\udc80"}}, "invalid"),
        ({"user": "absent"}, "user"),
        ({"user": "0"}, "user"),
    ]:
        with pytest.raises(SandboxError) as caught:
            box.run("touch ran", **wrong)
        assert caught.value.kind == kind and not os.path.exists("ran")
    assert box.run("true", user=str(os.getuid())).exit_code == 0
    box.close()
    with pytest.raises(SandboxClosedError):
        box.run("true")


@pytest.mark.parametrize(
    "options, words",
    [
        ({"alow_host": "a.test"}, 'did you mean "allow_host"'),
        ({"projct": "."}, 'did you mean "project"'),
        ({"memory": "much"}, "memory: .* is not a size"),
        ({"project": "absent"}, "absent"),
        ({"project": ".", "temporary": True}, "exclude each other"),
        ({"instance": "a", "net": "host"}, "sbx start"),
        ({"instance": "a"}, "no instance named a"),
    ],
)
def test_bad_options_name_their_cause(project, options, words):
    with pytest.raises(SandboxError, match=words):
        Sandbox(**options)


def test_options_and_the_caller_are_as_for_the_program(project, monkeypatch):
    (project.parent / "shared").write_text("outside")
    (project / "sbx.toml").write_text("read_only = true")
    with Sandbox() as box:
        result = box.run(f"cat {project.parent}/shared", merge_output=True)
        assert result.denials[0].hint.startswith("--read") and box.run("touch a").exit_code
    monkeypatch.setenv("LATE", "set")
    with Sandbox(
        read=[pathlib.Path("../shared")], pass_env="LATE", env={"N": 1}, no_config=True
    ) as box:
        assert (
            box.run(f"touch a && cat {project.parent}/shared; echo $LATE$N").stdout
            == b"outsideset1\n"
        )


def test_a_process_streams_and_takes_input(box):
    with box.spawn("while read line; do echo $line; done; echo over >&2") as process:
        process.write("one\n")
        assert process.read().data == b"one\n"
        process.close_stdin()
        assert [(it.stream, it.data) for it in process.stream()] == [("stderr", b"over\n")]
        assert (process.wait().exit_code, process.wait().stdout) == (0, b"")
        with pytest.raises(BrokenPipeError):
            process.write("late")


def test_a_slow_reader_holds_the_command_back_and_loses_nothing(project):
    with (
        Sandbox() as box,
        box.spawn("for n in $(seq 20); do head -c 1M /dev/zero; echo $n >sent; done") as process,
    ):
        total = 0
        for chunk in process.stream():
            total += len(chunk.data)
            assert int(box.run("cat sent").stdout or 0) <= (total >> 20) + 5
        assert (total, process.wait().truncated) == (20 << 20, False)


def test_a_process_is_signalled_and_killed(box):
    command = sleeper()
    with box.spawn(
        f"trap 'echo caught' USR1; (trap '' USR1; echo up; exec {command}) & while :; do wait; done"
    ) as process:
        read_until(process, b"up")
        process.kill(signal.SIGUSR1)
        read_until(process, b"caught")
        wait_until(lambda: is_running(command))
    assert process.wait().signal == signal.SIGKILL and not is_running(command)


def test_a_terminal_has_a_size_and_keys(box):
    script = "trap 'stty size' WINCH; trap 'exit 7' INT; stty size; read a; echo got $a; while :; do sleep 0.01; done"
    with box.spawn(script, terminal={"rows": 30, "columns": 100}) as process:
        read_until(process, b"30 100\r\n")
        process.write("keys\r")
        read_until(process, b"got keys")
        process.resize(40, 90)
        read_until(process, b"40 90")
        process.write("\x03")
        assert process.wait().exit_code == 7
    with box.spawn(["cat"], terminal={"rows": 9, "columns": 9}) as process:
        process.write("no line end")
        process.close_stdin()
        assert process.wait().exit_code == 0
    last = box.spawn("seq 20000", terminal={"rows": 1, "columns": 1}).wait()
    assert last.stdout.split() == [b"%d" % n for n in range(1, 20001)]


def test_threads_share_a_sandbox(box):
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda n: box.run("cat", stdin=str(n) * 5000).stdout, range(64))
    assert list(answers) == [b"%d" % n * 5000 for n in range(64)]


def test_asyncio_has_the_same_methods_and_cancels(project):
    public = [{name for name in dir(kind) if name[0] != "_"} for kind in (Sandbox, AsyncSandbox)]
    assert public[0] ^ public[1] == {"info", "open"}

    async def main():
        async with AsyncSandbox() as box:
            await box.run("mkfifo pipe")
            both = await asyncio.gather(box.run("cat pipe"), box.run("echo met >pipe"))
            assert both[0].stdout == b"met\n"
            task = asyncio.create_task(box.run(command := sleeper()))
            await asyncio.to_thread(wait_until, lambda: is_running(command))
            task.cancel()
            await asyncio.to_thread(wait_until, lambda: not is_running(command))

            async with await box.spawn(["cat"]) as process:
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(process.read(), 0.01)
                await process.write("kept")
                assert (await process.read()).data == b"kept"
                await asyncio.gather(
                    *(process.write(f"{n} ") for n in range(50)), process.close_stdin()
                )
                assert (await process.wait()).stdout.split() == [b"%d" % n for n in range(50)]

    asyncio.run(main())


@pytest.mark.parametrize("engine", ["native", "landlock"])
def test_the_caller_is_asked_about_hosts(project, engine):
    asked = []

    async def answer(host):
        asked.append(host)
        return host.startswith("yes")

    async def main(port):
        pins = ["yes.test:127.0.0.1", "no.test:127.0.0.1"]
        async with AsyncSandbox(engine=engine, add_host=pins, on_ask=answer) as box:
            return [
                await box.run(f"curl -fs http://{name}.test:{port}")
                for name in ("yes", "no", "yes")
            ]

    with serving(project) as port:
        results = asyncio.run(main(port))
    assert [result.exit_code == 0 for result in results] == [True, False, True]
    assert asked == [f"yes.test:{port}", f"no.test:{port}"]
    assert results[1].denials[0].target == asked[1]


@pytest.mark.parametrize("name", ["README.md", "docs/sdk.md"])
def test_the_manuals_examples_run(project, name):
    page = pathlib.Path(__file__).parents[2] / name
    examples = re.findall(r"```python\n(from sbx_sandbox import .*?)```", page.read_text(), re.S)
    assert examples
    for example in examples:
        exec(example, {})
