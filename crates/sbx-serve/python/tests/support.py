import contextlib
import functools
import hashlib
import http.server
import io
import json
import os
import pathlib
import platform
import random
import shutil
import subprocess
import tarfile
import threading
import time

from sbx_sandbox import _binary


def sbx(*args):
    return subprocess.run(
        [_binary.find(), *args], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def sleeper():
    """A command that nothing else on this host runs."""
    return f"sleep 3000.{random.randrange(10**12)}"


def command_lines():
    for path in pathlib.Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            yield int(path.name), (path / "cmdline").read_bytes().replace(b"\0", b" ").strip()


def is_running(command):
    return any(line == command.encode() for _, line in command_lines())


@contextlib.contextmanager
def serving(folder, requests=None):
    """Gives the port of a web server on loopback."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def guess_type(self, path):
            return "application/vnd.oci.image.manifest.v1+json"

        def log_request(self, *_):
            if requests is not None:
                requests.append(self.path)

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def registry(folder, root=None, requests=None):
    """Gives the name of an OCI image, which has `root` and all of BusyBox that that lacks."""
    busybox, layer = shutil.which("busybox"), io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        if root:
            tar.add(
                root,
                ".",
                filter=lambda it: (
                    None if "share/" in it.name[:12] and "perl" not in it.name else it
                ),
            )
        tar.add(os.path.realpath(busybox), "usr/local/bin/busybox")
        for name in subprocess.check_output([busybox, "--list"], text=True).split():
            if name != "busybox" and not (
                root and shutil.which(name, path=f"{root}/bin:{root}/sbin")
            ):
                link = tarfile.TarInfo(f"usr/bin/{name}" if root else f"bin/{name}")
                link.type, link.linkname = tarfile.SYMTYPE, "/usr/local/bin/busybox"
                tar.addfile(link)

    def put(kind, content):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        (folder / "v2/test/blobs" / digest).write_bytes(content)
        return {
            "mediaType": f"application/vnd.oci.image.{kind}",
            "digest": digest,
            "size": len(content),
        }

    for name in "blobs", "manifests":
        (folder / "v2/test" / name).mkdir(parents=True)
    layers = [put("layer.v1.tar", layer.getbuffer())]
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "rootfs": {"type": "layers", "diff_ids": [layers[0]["digest"]]},
    }
    manifest = {
        "schemaVersion": 2,
        "config": put("config.v1+json", json.dumps(config).encode()),
        "layers": layers,
    }
    (folder / "v2/test/manifests/1").write_text(json.dumps(manifest))
    with serving(folder, requests) as port:
        yield f"127.0.0.1:{port}/test:1"
