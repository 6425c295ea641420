import concurrent.futures
import gc
import os
import pathlib
import signal
import subprocess
import sys
import threading

import pytest
from support import command_lines, is_running, sleeper, wait_until

from sbx_sandbox import Sandbox, SandboxClosedError, SandboxLostError


def python(code):
    code = f"import os, sys\nfrom sbx_sandbox import Sandbox\n{code}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-c", code], text=True, start_new_session=True, **pipes
    )


def own_servers():
    def is_own(pid):
        return f"PPid:\t{os.getpid()}\n" in pathlib.Path(f"/proc/{pid}/status").read_text()

    return [pid for pid, line in command_lines() if line.endswith(b"sbx serve") and is_own(pid)]


def test_ctrl_c_cancels_the_command_and_keeps_the_sandbox(project):
    command = sleeper()
    code = f"""
# A job in the background inherits that it is ignored.
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
box = Sandbox()
try:
    box.run("{command}")
except KeyboardInterrupt:
    print(box.run("echo alive").stdout, flush=True)
sys.stdin.read()"""
    with python(code) as caller:
        wait_until(lambda: is_running(command))
        os.killpg(caller.pid, signal.SIGINT)
        assert "alive" in caller.stdout.readline()
        wait_until(lambda: not is_running(command))


@pytest.mark.parametrize("ending", ["sys.exit()", "os.kill(os.getpid(), 9)"])
def test_the_callers_end_leaves_nothing(project, ending):
    command = sleeper()
    code = f"""
box = Sandbox(temporary=True)
box.run("{command} &")
print(box.info.project, flush=True)
# A child that has the server's pipes, as one that C code forks does.
import ctypes
if ctypes.PyDLL(None).fork() == 0:
    sys.stdin.read()
    os._exit(0)
{ending}"""
    with python(code) as caller:
        folder = caller.stdout.readline().strip()
        wait_until(lambda: not is_running(command) and not os.path.exists(folder))
        assert folder


def test_a_forked_child_has_its_own_server(project):
    code = """
box = Sandbox()
if os.fork() == 0:
    try:
        box.run("true")
    except Exception as error:
        print(type(error).__name__, Sandbox().run("exit 4").exit_code)
    sys.exit()
os.wait()
print(box.run("exit 5").exit_code)"""
    assert python(code).communicate()[0].split() == ["SandboxLostError", "4", "5"]


def test_a_killed_server_is_an_error_and_is_replaced(project):
    box, command = Sandbox(temporary=True), sleeper()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(box.run, command)
        wait_until(lambda: is_running(command))
        for pid in own_servers():
            os.kill(pid, signal.SIGKILL)
        assert isinstance(running.exception(), SandboxLostError)
    box.close()
    wait_until(lambda: not is_running(command))
    with Sandbox(temporary=True):
        assert not os.path.exists(box.info.project)


def test_closing_waits_for_no_command_reader_or_question(project):
    is_asked, is_over = threading.Event(), threading.Event()
    box = Sandbox(add_host="a.test:127.0.0.1", on_ask=lambda _: is_asked.set() or is_over.wait())
    flood = box.spawn("yes", terminal={"rows": 9, "columns": 9})
    flood.read()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(box.run, "curl http://a.test:9")
        is_asked.wait()
        box.close()
        assert isinstance(running.exception(), SandboxClosedError)
    is_over.set()


def test_a_days_use_leaks_nothing(project):
    def held():
        gc.collect()
        (server,) = wait_until(lambda: len(own_servers()) == 1 and own_servers())
        stores = list(pathlib.Path.home().glob(".local/share/sbx/protected/*"))
        return (
            len(os.listdir(f"/proc/{server}/fd")),
            len(os.listdir(f"/proc/{server}/task")),
            stores,
        )

    def work():
        # It is dropped, not closed.
        box = Sandbox(temporary=True)
        box.write("a", "b")
        box.spawn("sleep 99 & echo").wait()
        box.spawn("cat", terminal={"rows": 9, "columns": 9})

    Sandbox(temporary=True).close()
    files, threads, stores = held()
    for _ in range(10):
        work()
    wait_until(
        lambda: (
            (now := held()) and now[0] <= files and now[1] <= threads and set(now[2]) <= set(stores)
        )
    )
