import asyncio

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests
from support import is_running, sleeper, wait_until

from sbx_sandbox.deepagents import SbxSandbox


class TestNativeSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with SbxSandbox(temporary=True, engine="native") as backend:
            yield backend


class TestLandlockSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with SbxSandbox(temporary=True, engine="landlock") as backend:
            type(self).sandbox_root_dir = backend.sandbox.info.workdir
            yield backend


class Model(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


@pytest.mark.parametrize("engine", ["native", "landlock"])
def test_an_agent_uses_every_tool(project, engine):
    file, long = f"{project}/a.txt", "long" * 20000
    steps = [
        ("write_file", {"file_path": file, "content": "one\n"}, ""),
        ("edit_file", {"file_path": file, "old_string": "one", "new_string": long}, ""),
        ("edit_file", {"file_path": file, "old_string": long, "new_string": "two"}, ""),
        ("read_file", {"file_path": file}, "two"),
        ("ls", {"path": str(project)}, "a.txt"),
        ("glob", {"pattern": "*.txt", "path": str(project)}, "a.txt"),
        ("grep", {"pattern": "two", "path": str(project)}, "a.txt"),
        ("execute", {"command": "tr a-z A-Z <a.txt >&2"}, "TWO"),
        ("execute", {"command": "sleep 99", "timeout": 1}, "timed out"),
        ("execute", {"command": "echo \0"}, "NUL"),
    ]
    calls = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(n)}])
        for n, (name, args, _) in enumerate(steps)
    ]
    with SbxSandbox(project=project, engine=engine) as backend:
        agent = create_deep_agent(Model(messages=iter([*calls, "done"])), backend=backend)
        messages = agent.invoke({"messages": ["go"]})["messages"]
    answers = [message.text for message in messages if message.type == "tool"]
    for (_, _, expected), answer in zip(steps, answers, strict=True):
        assert expected in answer and "Error" not in answer
    assert (project / "a.txt").read_text() == "two\n"


async def test_no_command_runs_for_ever(project):
    with SbxSandbox(default_timeout=0.1) as backend:
        assert backend.execute("sleep 99").exit_code == 124
        task = asyncio.create_task(backend.aexecute(command := sleeper(), timeout=999))
        await asyncio.to_thread(wait_until, lambda: is_running(command))
        task.cancel()
        await asyncio.to_thread(wait_until, lambda: not is_running(command))
