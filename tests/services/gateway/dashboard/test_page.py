"""The page in headless Chromium, served by `berth ui --record` and by `berth up`."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.objects import job, node
from tests.support.otlp import Receiver
from tests.support.programs import ROOT, program
from tests.support.run import write
from tests.support.servers import Berth, berth

MARKUP = '<img src=x onerror="alert(1)">'
PATIENCE_MS = 120_000

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), timeout=PATIENCE_MS)


@pytest.fixture
def page(browser):
    """It fails the test if a script throws, or if anything is asked of another host."""
    with browser.new_context(viewport={"width": 1600, "height": 1000}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    record = tmp_path_factory.mktemp("example") / "run.db"
    berth("simulate", "-f", ROOT / "examples/finetune", "--record", record)
    with Berth("ui", "--record", record) as server:
        yield link(server)


def link(server):
    return server.ready_line.split()[-1]


def row(page, name):
    return page.locator("#workloads tbody tr", has_text=name)


def seek(page, seconds):
    page.get_by_label("Time").fill(str(seconds))


def test_the_slider_takes_every_panel_back_to_when_the_jobset_waited(page, example):
    page.goto(example)
    expect(row(page, "finetune")).to_contain_text("Completed")
    row(page, "finetune").click()
    expect(page.locator(".stages .clip")).to_have_text(["download", "train ×2", "evaluate"])  # noqa: RUF001

    seek(page, 120)

    expect(row(page, "finetune")).to_contain_text("Pending")
    expect(page.locator(".answer")).to_contain_text("cannot start yet")
    expect(page.locator("#detail")).to_contain_text("burn-in")
    expect(page.locator("#figures")).to_contain_text("9of 18")
    expect(page.locator("#events")).to_contain_text("gang.blocked")
    expect(page.locator("#events")).not_to_contain_text("gang.placed")
    expect(row(page, "chatbot")).to_have_count(0)

    expect(page.locator("[aria-busy=true]")).to_have_count(0)

    page.reload()
    expect(page.locator(".answer")).to_contain_text("cannot start yet")

    seek(page, 600)
    expect(row(page, "finetune")).to_contain_text("Running")
    seek(page, 120)
    expect(row(page, "finetune")).to_contain_text("Pending")


def test_play_runs_on_to_the_end(page, example):
    page.goto(example + "#at=1600")
    expect(row(page, "finetune")).to_contain_text("Running")
    page.get_by_role("button", name="Play").click()
    expect(page.get_by_role("button", name="End", exact=True)).to_have_attribute("aria-pressed", "true")
    expect(row(page, "finetune")).to_contain_text("Completed")


def test_search_and_state_narrow_the_workloads(page, example):
    page.goto(example)
    page.get_by_label("Search workloads").fill("JOB note")
    expect(page.locator("#workloads td a")).to_have_text(["default/notebooks"])
    page.get_by_label("State").select_option("Running")
    expect(page.locator("#workloads")).to_contain_text("No workloads match")


def test_nothing_is_shown_without_the_link(page, example):
    assert page.goto(example.partition("/signin")[0]).status == 401


def test_a_gpu_on_the_map_names_its_holder_and_selects_it(page, tmp_path):
    work = write(tmp_path / "work.json", node(gpus=3), job("train", gpus=3, run_for="forever"))
    berth("simulate", "-f", work, "--record", tmp_path / "run.db")
    with Berth("ui", "--record", tmp_path / "run.db") as server:
        page.goto(link(server))
        expect(page.locator("#figures")).to_contain_text("100%")
        page.locator("canvas").click()  # The only node is in the middle.

        expect(page.get_by_role("tooltip")).to_contain_text("This GPU:Job/default/train")
        expect(page.locator("#detail h3")).to_have_text("train")


def test_a_running_berth_updates_the_page_and_its_users_text_stays_text(page, tmp_path):
    data = tmp_path / "data"
    with Receiver() as receiver:
        traced = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "BERTH_TRACE_URL": receiver.url + "/trace/{trace}"}
        with Berth("up", "--data", data, env=traced) as server:
            page.goto(berth("ui", "--data", data).strip())
            expect(page.locator("#workloads")).to_contain_text("No workloads match")
            marked = job("marked", nodeSelector={"disk": MARKUP})
            marked["metadata"]["uid"] = "from-a-cluster"  # So it is logged, and its fault is quoted as the reason.
            work = write(tmp_path / "work.json", node(gpus=1), job("train", gpus=1, run_for="forever"), marked)
            berth("apply", "-f", work, "--data", data)

            expect(row(page, "train")).to_contain_text("Running")
            expect(page.locator("#events a").first).to_have_attribute("href", re.compile(r"/trace/[0-9a-f]{32}$"))
            row(page, "marked").click()
            expect(page.locator(".answer")).to_contain_text("<img src=x")
            assert page.locator("main img").count() == 0

            berth("apply", "-f", write(tmp_path / "next.json", job("next", gpus=1, run_for="forever")), "--data", data)
            row(page, "next").click()
            expect(page.locator(".answer")).to_contain_text("cannot start yet")
            berth("delete", "job/train", "--data", data)
            expect(page.locator("#detail .state")).to_have_text("Running")
            assert "cannot start yet" not in page.locator(".answer").inner_text()
            expect(page.locator(".answer")).to_contain_text("It has run")

            server.terminate()
            expect(page.get_by_role("alert")).to_contain_text("Berth does not answer")
