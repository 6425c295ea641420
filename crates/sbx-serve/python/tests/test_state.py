import os

import pytest
from support import is_running, registry, sbx, sleeper, wait_until

from sbx_sandbox import (
    Sandbox,
    SandboxClosedError,
    SandboxError,
    create_workspace,
    remove_workspace,
)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    with registry(tmp_path_factory.mktemp("registry")) as name:
        yield name


def listed(changes):
    return [(it.path, it.kind) for it in changes]


def test_held_changes_are_reviewed_and_the_sandbox_goes_on(project):
    (project / "old").mkdir()
    (project / "old/file").write_text("old\n")
    with Sandbox(cow=True) as box:
        box.rename("old", "new")
        for name in "a", "b", "c":
            box.write(name, "text\n")
        assert listed(box.changes(["a", "b"])) == [("a", "added"), ("b", "added")]
        assert b"+text" in box.diff(["a"]) and os.listdir() == ["old"]
        box.write("/tmp/kept", "")
        with pytest.raises(SandboxError, match="typo"):
            box.apply(exclude=["typo"])
        box.discard([])
        box.stat("/tmp/kept")
        assert box.apply([]).applied == box.changes([]) == []
        assert listed(box.apply(["a"]).applied) == [("a", "added")]
        box.discard(["b"])
        assert box.run("ls").stdout.split() == [b"a", b"c", b"new"]
        box.apply(exclude=["c"])
    assert sorted(os.listdir()) == ["a", "new"] and (project / "new/file").read_text() == "old\n"
    assert " c " in sbx("diff", "--stat")


def test_a_write_to_a_protected_file_is_held_and_told(project):
    (project / ".envrc").write_text("harmless")
    notices = []
    with Sandbox(on_notice=notices.append) as box:
        box.write(".envrc", "changed")
        assert any(".envrc" in text for text in notices)
        assert (project / ".envrc").read_text() == "harmless"
        assert any(".envrc" in warning for warning in box.run("true").warnings)
        assert [(it.path, it.guard) for it in box.changes()] == [(".envrc", "protected")]
        box.apply(allow_protected=True)
    assert (project / ".envrc").read_text() == "changed"


def test_a_named_instance_outlives_its_client(project):
    sbx("start", "shared", "--cow")
    try:
        with Sandbox(instance="shared") as box:
            box.write("/tmp/note", "kept")
            box.write("held", "")
            assert listed(box.changes()) == [("held", "added")]
            box.spawn(command := sleeper())
            wait_until(lambda: is_running(command))
        assert not is_running(command)
        assert sbx("exec", "shared", "cat", "/tmp/note") == "kept"
        box = Sandbox(instance="shared")
    finally:
        sbx("stop", "shared")
    with pytest.raises(SandboxClosedError):
        box.run("true")


@pytest.mark.parametrize("map_users", [False, True])
def test_a_workspace_is_snapshotted_forked_and_restored(project, image, map_users):
    create_workspace("base", image=image, map_users=map_users)
    with Sandbox(workspace="base") as box:
        box.write("/etc/step", "one")
        box.snapshot("first")
        box.write("/etc/step", "two")
        box.fork("early", snapshot="first")
        box.fork("late")
        with box.spawn(["cat"]) as process:
            with pytest.raises(SandboxError, match="absent"):
                box.restore("absent")
            process.close_stdin()
            assert process.wait().exit_code == 0
        box.restore("first")
        assert box.read("/etc/step") == b"one"
        with pytest.raises(SandboxError, match="in use"):
            remove_workspace("base")
    remove_workspace("base")
    for name, step in ("early", b"one"), ("late", b"two"):
        with Sandbox(workspace=name) as fork:
            assert fork.read("/etc/step") == step
        remove_workspace(name)
    with Sandbox() as box, pytest.raises(SandboxError, match="only a workspace"):
        box.snapshot("any")


def test_mapped_users_have_their_own_rights(project, image):
    with Sandbox(temporary=True, image=image, map_users=True) as box:
        box.write("/etc/passwd", "app:x:70:71::/tmp:/bin/sh\n")
        assert box.run("echo $HOME $USER; id -u; id -g", user="app").stdout == b"/tmp app\n70\n71\n"
        box.write("own/file", "", user="app", mode=0o600)
        assert box.run("stat -c %u own/file").stdout == b"70\n"
        for user, path in ("72", "own/file"), ("app", "/etc/passwd"), (None, "/proc/1/fd/0"):
            with pytest.raises(PermissionError):
                box.write(path, "", user=user)
        # Files need no program.
        box.remove("/bin", recursive=True)
        assert box.read("own/file") == b""
    assert not os.path.exists(box.info.project)
