"""Prints one JSON object of medians in milliseconds, for the part in the first argument.

The others are the baseline's command line.
"""

import contextlib
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import time

from sbx_sandbox import Sandbox

TRUE = ["/bin/true"]
ROUNDS = int(os.environ["ROUNDS"])


def medians(rounds, jobs, batch=1):
    times = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name in random.sample(list(jobs), len(jobs)):
            began = time.perf_counter()
            for _ in range(batch):
                jobs[name]()
            times[name].append((time.perf_counter() - began) * 1000 / batch)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def outside(command):
    return subprocess.run(command, capture_output=True, check=True).stdout


def inside(box):
    assert box.run(TRUE).exit_code == 0


def fresh():
    with Sandbox() as box:
        inside(box)


def commands():
    import sandlock

    system = [path for path in ("/usr", "/lib", "/lib64", "/bin", "/etc") if os.path.exists(path)]

    def in_sandlock():
        assert sandlock.Sandbox(fs_readable=system, fs_writable=[os.getcwd()]).run(TRUE).success

    with Sandbox() as box, contextlib.ExitStack() as cleanup:
        jobs = {
            "subprocess": lambda: outside(TRUE),
            "live": lambda: inside(box),
            "baseline": lambda: outside(sys.argv[2:]),
            "fresh": fresh,
            "sandlock": in_sandlock,
        }
        # In batches, so that each pays for its own clean-up.
        times = medians(ROUNDS // 10 + 1, jobs, batch=10)
        if image := os.environ.get("IMAGE"):
            container = outside(
                ["docker", "run", "-d", "--network=none", image, "sleep", "999"]
            ).strip()
            cleanup.callback(outside, ["docker", "rm", "-f", container])
            times |= medians(
                ROUNDS // 10 + 1, {"docker": lambda: outside(["docker", "exec", container, "true"])}
            )
    return times


def files():
    with open("source", "wb") as source:
        for _ in range(100):
            source.write(random.randbytes(10**6))

    def write():
        with open("source", "rb") as source:
            box.write("copy", source)

    def read():
        with open(os.devnull, "wb") as sink:
            box.download("source", sink)

    with Sandbox() as box:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        times = medians(5, {"write": write, "read": read})
        outside(["cmp", "source", "copy"])
    outside(["rm", "source", "copy"])
    return times | {"growth": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024}


def on_ray():
    import ray

    import sbx_sandbox.ray

    ray.init(
        num_cpus=len(os.sched_getaffinity(0)),
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        logging_level="error",
    )
    plain = ray.remote(lambda: outside(TRUE))
    jobs = {
        "plain": lambda: ray.get([plain.remote() for _ in range(1000)]),
        "confined": lambda: sbx_sandbox.ray.map(lambda box, _: inside(box), range(1000)),
    }
    return medians(1, jobs)


print(json.dumps({"commands": commands, "files": files, "ray": on_ray}[sys.argv[1]]()))
