"""Berth as a user installs it: in an environment of its own, and with the checkout out of reach."""

import json
import re
import shutil
import sys

import pytest

from tests.support.programs import ROOT, run


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree as it stands."""
    copy = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__"), dirs_exist_ok=True)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--message=Copy")
    return copy


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    environment = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    return environment / "bin"


def wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", source)  # By way of the sdist.
    return next(source.glob("dist/*.whl"))


def git_url(source):
    return f"git+{source.as_uri()}"


def image_context(source):
    """Only what Docker would send to the builder."""
    context = source.with_name(f"{source.name}-context")
    for allowed in re.findall(r"^!(.+)$", (source / "ops/Dockerfile.dockerignore").read_text(), re.MULTILINE):
        (context / allowed).parent.mkdir(parents=True, exist_ok=True)
        run("cp", "-RP", source / allowed, context / allowed)
    return context


@pytest.mark.parametrize("package", [wheel, git_url, image_context])
def test_the_example_runs_outside_the_checkout(package, source, programs, tmp_path):
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "uninstall", "--yes", "berth-scheduler")
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", package(source))
    shutil.copytree(ROOT / "examples/finetune", tmp_path / "example")

    result = run(programs / "berth", "simulate", "-f", "example", "--record", "run.db", "-o", "json", cwd=tmp_path)
    run(programs / "berth", "verify", "--record", "run.db", cwd=tmp_path)

    assert {row["name"]: row["state"] for row in json.loads(result)["workloads"]}["finetune"] == "Completed"
    assert list(programs.parent.glob("lib/*/site-packages/berth/services/gateway/dashboard/static/index.html"))
