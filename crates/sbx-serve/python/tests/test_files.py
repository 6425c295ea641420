import errno
import io
import os
import random

import pytest

from sbx_sandbox import Sandbox, SandboxError

ODD = "-a b\n$(c)'\"*é"


def test_bytes_come_back_whole(box):
    for content in b"", bytes(range(256)), random.randbytes(8 << 20), random.randbytes(9_000_001):
        box.write(f"new/{ODD}", content)
        assert box.read(f"new/{ODD}") == content == open(f"new/{ODD}", "rb").read()
    box.write("big", io.BytesIO(content), mode=0o444)
    box.download("big", copy := io.BytesIO())
    assert copy.getvalue() == content and box.stat("big").mode == 0o444
    box.write(ODD.encode(), io.StringIO("one"))
    box.write(ODD, "two", append=True)
    assert (box.read(ODD, offset=2, size=3), box.read(ODD, offset=99)) == (b"etw", b"")


def test_folders_are_listed_moved_and_removed(box):
    box.mkdir("a/b")
    box.mkdir("a/b")
    box.write(f"a/{ODD}", "four")
    box.run("ln -s b a/.link; mkfifo a/pipe")
    listed = [(it.name, it.kind) for it in box.listdir("a")]
    assert listed == [(ODD, "file"), (".link", "symlink"), ("b", "directory"), ("pipe", "other")]
    found = box.stat(f"a/{ODD}")
    assert (found.name, found.size, found.modified) == (ODD, 4, int(os.stat(f"a/{ODD}").st_mtime))
    assert box.stat("a/.link").kind == "directory"
    box.remove("a/.link", recursive=True)
    box.remove("a/b")
    box.remove("a/pipe")
    elsewhere = box.run("mktemp -d").stdout.decode().strip() + "/moved"
    box.rename("a", elsewhere)
    assert box.read(f"{elsewhere}/{ODD}") == b"four" and box.listdir() == []
    box.remove(elsewhere, recursive=True)
    assert box.run(["test", "-e", elsewhere]).exit_code == 1


def test_errors_are_pythons_own(box):
    box.run("mkdir full; touch full/a closed; chmod 0 closed; mkfifo pipe; ln -s loop loop")
    for call, path, number in [
        (box.read, "absent", errno.ENOENT),
        (box.read, "full", errno.EISDIR),
        (box.read, "closed", errno.EACCES),
        (box.read, "closed/a", errno.ENOTDIR),
        (box.read, "pipe", errno.EINVAL),
        (box.read, "/dev/zero", errno.EINVAL),
        (box.read, "loop", errno.ELOOP),
        (box.stat, "absent", errno.ENOENT),
        (box.listdir, "closed", errno.ENOTDIR),
        (box.remove, "absent", errno.ENOENT),
        (box.remove, "full", errno.ENOTEMPTY),
        (lambda path: box.rename(path, "b"), "absent", errno.ENOENT),
        (lambda path: box.write(path, "a"), "full", errno.EISDIR),
        (lambda path: box.write(path, "a"), "closed", errno.EACCES),
    ]:
        with pytest.raises(OSError) as caught:
            call(path)
        assert (caught.value.errno, caught.value.filename) == (number, path)
    with pytest.raises(SandboxError, match="NUL"):
        box.read("a\0b")


def test_a_link_leads_no_further_than_a_command_gets(box, project):
    secret = project.parent / "secret"
    secret.write_text("dummy")
    for index, target in enumerate(
        [secret, f"/proc/1/root{secret}", f"/proc/{os.getpid()}/root{secret}"]
    ):
        os.symlink(target, name := f"link{index}")
        with pytest.raises(OSError):
            box.read(name)
        try:
            box.write(name, "changed")
        except OSError:
            pass
        assert secret.read_text() == "dummy"
        box.run(["rm", "-f", secret])
    with pytest.raises(OSError):
        box.write("/proc/self/exe", "", append=True)


def test_the_sandboxs_limits_hold(project):
    with Sandbox(max_file_size="1k") as box, pytest.raises(OSError) as caught:
        box.write("big", bytes(2000))
    assert caught.value.errno == errno.EFBIG
    with Sandbox(read_only=True) as box, pytest.raises(OSError) as caught:
        box.write("new", "")
    assert caught.value.errno == errno.EROFS
