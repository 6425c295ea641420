import asyncio
import collections
import concurrent.futures
import os
import socket
import sys

import pytest
import ray
import support
from ray.cluster_utils import Cluster
from support import is_running, registry, sleeper, wait_until

from sbx_sandbox import SandboxClosedError, SandboxError, SandboxLostError
from sbx_sandbox.ray import AsyncSandbox, Sandbox, map

LIMITS = {"pass_env": "NODE", "waive": ["cpus", "memory"]}


@pytest.fixture(scope="module")
def add_node(tmp_path_factory):
    # Ray asks for cloud metadata.
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    for module in sys.modules[__name__], support:
        ray.cloudpickle.register_pickle_by_value(module)
    small = {"object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    cluster = Cluster(
        initialize_head=True,
        head_node_args={
            "num_cpus": 0,
            "include_dashboard": False,
            "_system_config": quick,
            **small,
        },
    )
    cluster.connect()

    def add(name, **resources):
        # Each has a store of its own, as on another machine.
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NODE", name)
            patch.setenv("SBX_HOME", str(tmp_path_factory.mktemp(name)))
            node = cluster.add_node(**resources, **small)
        return lambda: cluster.remove_node(node, allow_graceful=False)

    add("wide", num_cpus=2, memory=1 << 30)
    add("roomy", num_cpus=1, memory=8 << 30)
    yield add
    ray.shutdown()
    cluster.shutdown()


def node_of(box):
    return box.run("printf $NODE").stdout.decode()


def is_idle():
    return ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"]


def test_limits_place_a_sandbox_that_has_the_usual_interface(add_node):
    with Sandbox(cpus=2, **LIMITS) as wide, Sandbox(memory="4g", **LIMITS) as roomy:
        assert (node_of(wide), node_of(roomy)) == ("wide", "roomy")
        wide.write("a", content := os.urandom(3 << 20))
        assert wide.read("a") == content
        with pytest.raises(FileNotFoundError):
            roomy.read("a")
        with wide.spawn(["cat"]) as process:
            process.write("hello")
            assert process.read().data == b"hello"
    with pytest.raises(SandboxClosedError):
        wide.run("true")
    wait_until(is_idle)


async def test_a_task_cancels_its_command(add_node):
    async with AsyncSandbox() as box:
        task = asyncio.create_task(box.run(command := sleeper()))
        await asyncio.to_thread(wait_until, lambda: is_running(command))
        task.cancel()
        await asyncio.to_thread(wait_until, lambda: not is_running(command))


def test_an_image_is_fetched_once_for_each_node(add_node, tmp_path):
    def task(box, number):
        # No node can do all the work before the other has begun.
        (tmp_path / node_of(box)).touch()
        wait_until(lambda: (tmp_path / "wide").exists() and (tmp_path / "roomy").exists())
        return box.run(f"set -C; echo {number} >/etc/own; cat /etc/own").stdout

    requests, shown = [], []
    with registry(tmp_path, requests=requests) as image:
        results = map(
            task, range(12), image=image, progress=lambda *counts: shown.append(counts), **LIMITS
        )
    assert results == [b"%d\n" % number for number in range(12)]
    assert list(collections.Counter(path for path in requests if "/blobs/" in path).values()) == [
        2,
        2,
    ]
    assert (shown[0], shown[-1]) == ((0, 12), (12, 12))


def test_an_error_ends_a_map_as_itself(add_node):
    with pytest.raises(FileNotFoundError):
        map(lambda box, name: box.read(name), ["absent"])
    with pytest.raises(SandboxError, match="not a size"):
        map(lambda *_: None, [1], memory="much")


def test_a_lost_node_is_a_typed_error_and_a_map_goes_on(add_node):
    kill, direct, mapped = add_node("doomed", num_cpus=4, memory=1 << 30), sleeper(), sleeper()

    def task(box, number):
        box.run(mapped if node_of(box) == "doomed" else "true")
        wait_until(lambda: os.path.exists(gate))
        return number, node_of(box)

    gate = os.path.expanduser("~/gate")
    with Sandbox(cpus=3, **LIMITS) as box, concurrent.futures.ThreadPoolExecutor() as pool:
        running, mapping = pool.submit(box.run, direct), pool.submit(map, task, range(8), **LIMITS)
        try:
            wait_until(lambda: is_running(direct) and is_running(mapped))
        finally:
            kill()
            open(gate, "w").close()
        assert isinstance(running.exception(), SandboxLostError)
        numbers, nodes = zip(*mapping.result(), strict=True)
    assert numbers == tuple(range(8)) and "doomed" not in nodes
    wait_until(lambda: not is_running(direct) and not is_running(mapped))
    wait_until(lambda: not os.path.exists(box.info.project))
