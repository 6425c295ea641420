"""`cargo test --test sdk` runs these suites, with a fake home and no network but loopback."""

import os

import pytest

from sbx_sandbox import Sandbox

ENGINES = ["docker"] if "IMAGE" in os.environ else ["native", "bwrap", "landlock"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture(params=ENGINES)
def box(request, project):
    with Sandbox(project=".", engine=request.param, image=os.environ.get("IMAGE")) as box:
        yield box
