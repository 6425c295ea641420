import io
import os
from pathlib import Path

import pytest
from agents import RunConfig, Runner
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from agents.sandbox.errors import ExecTimeoutError, WorkspaceReadNotFoundError
from agents.sandbox.snapshot import LocalSnapshotSpec
from agents.testing.model import ScriptedModel, assistant_message, function_call

from sbx_sandbox.openai_agents import SbxSandboxClient


@pytest.mark.parametrize("engine", ["native", "landlock"])
async def test_an_agent_runs_commands_on_its_manifest(engine, tmp_path):
    (tmp_path / "secret").write_text("dummy")
    commands = ["tr a-z A-Z <in/word >out", f"cat out {tmp_path}/secret; echo; echo at $PWD"]
    calls = [
        [function_call("exec_command", {"cmd": it}, call_id=str(n))]
        for n, it in enumerate(commands)
    ]
    model = ScriptedModel([*calls, [assistant_message("done")]])
    manifest = Manifest(entries={"in/word": File(content=b"hello")})
    agent = SandboxAgent(name="worker", model=model, default_manifest=manifest)
    config = RunConfig(
        sandbox=SandboxRunConfig(client=SbxSandboxClient(engine=engine)), tracing_disabled=True
    )
    result = await Runner.run(agent, "go", run_config=config)
    seen = [item.output for item in result.new_items if item.type == "tool_call_output_item"][-1]
    assert result.final_output == "done" and "HELLO" in seen and "dummy" not in seen
    folder = seen.split("\nat ")[1].split()[0]
    assert folder in model.first_call.system_instructions and not os.path.exists(folder)


@pytest.mark.parametrize("root", ["/workspace", "/srv/own"])
async def test_a_session_resumes_from_stored_state(tmp_path, root):
    client = SbxSandboxClient()
    async with await client.create(
        snapshot=LocalSnapshotSpec(base_path=tmp_path), manifest=Manifest(root=root)
    ) as session:
        await session.write(Path("a/b"), io.BytesIO(b"\xff"))
        with pytest.raises(ExecTimeoutError):
            await session.exec("sleep 99", timeout=0.1)
        with pytest.raises(WorkspaceReadNotFoundError):
            await session.read(Path("absent"))
    assert not await session.running()
    state = client.deserialize_session_state(client.serialize_session_state(session.state))
    async with await client.resume(state) as resumed:
        assert (await resumed.read(Path("a/b"))).read() == b"\xff"
        assert (await resumed.exec("ls -A")).stdout == b"a\n"
        assert ((await resumed.exec("pwd")).stdout == b"/srv/own\n") == (root == "/srv/own")
    await client.delete(resumed)
