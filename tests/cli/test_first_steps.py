"""What a new user does first: the demo, the README, and an installed wheel."""

import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import distribution, distributions, packages_distributions
from pathlib import Path
from sysconfig import get_path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from executor import Client
from executor.settings import Settings
from tests.support.cli import installed, saved
from tests.support.demos import demo
from tests.support.docs import ROOT, blocks
from tests.support.plans import plan, stage
from tests.support.processes import free_port
from tests.support.target import Reply
from tests.support.waiting import until


def test_the_demo_switches_every_tenant_on_every_gateway():
    shown = demo("blue_green")

    assert len(re.findall(r"After, \w+ routes 200 tenants to green\n", shown)) == 3
    assert shown.endswith("make demo-rollback\n")


def test_the_second_demo_undoes_a_bad_switch_and_then_completes():
    shown = demo("rollback")

    assert re.findall(r"(?<=  )[A-Z_]+$|^\d+ of 100", shown, re.MULTILINE) == [
        "ROLLED_BACK",
        "100 of 100",
        "COMPLETED",
        "0 of 100",
    ]
    assert re.search(r"rest +closed +70/70 +70 cancelled", shown)


def test_the_readmes_examples():
    (spec,), (session,), (program,) = (
        blocks("README.md", language) for language in ("yaml", "console", "python")
    )
    Path("plan.yaml").write_text(spec)

    def steady(text):
        return re.sub(r"\b[0-9a-f]{16}\b| in [\d.]+s", "", text).strip()

    for command, shown in re.findall(r"^\$ executor (.*)\n([^$]*)", session, re.MULTILINE):
        assert steady(installed(*command.split()).stdout) == steady(shown)
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    "page", ["docs/reference/plan-file.md#the-plan-file", "docs/reference/steps.md#steps"]
)
def test_the_plans_in_the_docs_are_valid(page):
    Path("tenants.csv").write_text("id,unit,Base URL\nacme,green,http://127.0.0.1\n")
    (spec,) = blocks(page, "yaml")
    Path("plan.yaml").write_text(spec)

    assert Client().validate("plan.yaml").tenants


def test_the_custom_step_in_the_docs_passes_its_test_and_runs():
    (steps,) = blocks("docs/reference/steps.md", "python")
    (test,) = blocks("docs/reference/python.md#testing", "python")
    (spec,) = blocks("docs/reference/steps.md#custom-steps", "yaml")
    files = {"my_steps.py": steps, "test_it.py": test, "plan.yaml": spec}
    for name, text in {**files, "executor.toml": 'include = ["my_steps"]'}.items():
        Path(name).write_text(text)

    subprocess.run([sys.executable, "-m", "pytest", "-q", "test_it.py"], check=True)
    installed("run", "plan.yaml")

    assert Path("flags/acme").read_text() == "on"


@pytest.mark.parametrize(
    "page", ["docs/reference/python.md#the-ack-library", "docs/reference/python.md#the-renewal-library"]
)
def test_the_libraries_examples(page, redis_server, target):
    (program,) = blocks(page, "python")
    target.on("/", Reply(200, {"version": "42"}))
    program = re.sub(r"http://gateway-\w", target.url, program.replace("redis://localhost", redis_server.url))

    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_settings_and_the_tenant_url_in_the_docs(target, monkeypatch):
    Path("executor.toml").write_text("".join(blocks("docs/reference/settings.md#targets", "toml")))
    assert Settings.load().services["gateway"].nacos.namespace == "prod"
    Path("executor.toml").unlink()
    target.on("/tenants?after=b", Reply(200, {"data": [{"id": "c", "active": True}], "has_more": False}))
    target.on("/", Reply(200, {"data": [{"id": "a", "active": True}, {"id": "b"}], "has_more": True}))
    monkeypatch.setenv("EXECUTOR_SECRET_CMDB", "token")
    (keys,) = blocks("docs/reference/plan-file.md#from-a-url", "yaml")
    source = yaml.safe_load(keys.replace("https://cmdb.internal", target.url))

    assert [tenant["id"] for tenant in Client().validate(plan(**source)).tenants] == ["a", "c"]


def installed_with(package, extras=()):
    """The names of the packages that pip would install for this one."""
    names = {canonicalize_name(package.name)}
    for requirement in map(Requirement, package.requires or []):
        if not requirement.marker or any(
            requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)
        ):
            names |= installed_with(distribution(requirement.name), requirement.extras)
    return names


def test_a_wheel_built_from_what_the_dockerfile_copies_runs_without_extras(tmp_path, monkeypatch):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for line in re.findall(r"^COPY (.*) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE):
        for name in line.split():
            assert f"!{name}" in (ROOT / ".dockerignore").read_text().split()
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    with zipfile.ZipFile(*(source / "dist").iterdir()) as wheel:
        wheel.extractall(site)
    needed = installed_with(next(distributions(path=[str(site)])))
    absent = [
        module
        for module, owners in packages_distributions().items()
        if not needed & set(map(canonicalize_name, owners)) and (Path(get_path("purelib")) / module).is_dir()
    ]
    assert {"flower", "fakeredis", "pytest"} <= set(absent)
    (site / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({absent}))")
    monkeypatch.setenv("PYTHONPATH", str(site))

    installed("run", saved(plan(stage("switch", {"type": "redis_write", "key": "cfg", "value": 1}))))

    assert "`flower` extra" in installed("flower", code=2).stderr
    assert "`serve` extra" in installed("serve", code=2).stderr
    for folder in ("executor/api/dashboard/templates", "executor/api/dashboard/static"):
        assert {file.name for file in (site / folder).iterdir()} == {
            file.name for file in (ROOT / folder).iterdir()
        }


def test_the_http_example(background, start_worker, client):
    port, (session,) = free_port(), blocks("docs/reference/http.md#the-api", "sh")
    start_worker(pool="threads")
    server = background("executor", "serve", f"--port={port}")
    until(lambda: "Serving" in server.logs())

    said = subprocess.check_output(["sh", "-ec", session.replace("8000", str(port))], text=True)

    assert '"type":"PlanCompleted"' in said
    until(lambda: [task.status for task in client.tasks("touch")] == ["ROLLED_BACK", "COMPLETED"])


def test_the_plain_celery_example(celery_setup):
    (program,) = blocks("docs/reference/python.md#with-only-celery", "python")

    subprocess.run([sys.executable, "-c", program], check=True)
