"""With DEBIAN_ROOT, Inspect's checks run on an image with mapped users, and otherwise on the host's root."""

import os

import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import SandboxEnvironmentSpec, sandbox
from inspect_ai.util._sandbox import self_check
from support import registry

from sbx_sandbox.inspect_ai import SbxConfig, SbxSandboxEnvironment

globals().update({name: getattr(self_check, name) for name in self_check.__all__})


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    if root := os.environ.get("DEBIAN_ROOT"):
        with registry(tmp_path_factory.mktemp("registry"), root) as image:
            yield SbxConfig(image=image, map_users=True)
    else:
        yield None


@pytest.fixture
async def sandbox_env(config):
    environments = await SbxSandboxEnvironment.sample_init("check", config, {})
    yield environments["default"]
    await SbxSandboxEnvironment.sample_cleanup("check", config, environments, False)


def test_an_eval_runs_on_the_image(config, tmp_path):
    def model(messages, *_):
        command = "test -e /etc/set-up && dpkg -s bash && tr a-z A-Z <word >answer"
        if messages[-1].role == "tool":
            output = ModelOutput.from_content("mockllm", "done")
        else:
            output = ModelOutput.for_tool_call("mockllm", "bash", {"command": command})
        # Otherwise Inspect fetches a tokenizer.
        output.usage = ModelUsage()
        return output

    @scorer(metrics=[accuracy()])
    def answered():
        async def score(_, target):
            return Score(value=await sandbox().read_file("answer") == target.text)

        return score

    setup = "#!/bin/sh\nset -C; : >/etc/set-up"
    samples = [
        Sample("go", target=word.upper(), files={"word": word}, setup=setup)
        for word in ("one", "two", "six")
    ]
    task = Task(
        samples,
        solver=[use_tools(bash()), generate()],
        scorer=answered(),
        sandbox=SandboxEnvironmentSpec("sbx-sandbox", config),
    )
    (log,) = eval(
        task,
        get_model("mockllm/model", custom_outputs=model),
        log_dir=str(tmp_path),
        display="none",
    )
    assert log.status == "success", log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
    assert read_eval_log(log.location).eval.sandbox.config == config
