"""The compose stack's processes under load, each paused and killed in turn.

The tests share one stack, so each also inherits the scars of those before it, and `berth verify` judges
the whole log at the end. With `-s` they print how long each recovery took.
"""

import json
import shutil
import time
import urllib.error
import urllib.request
from collections import Counter

import pytest

from berth.shared.log.protocol import SILENT_TICKS, TICK
from berth.shared.log.store import Store
from tests.support.objects import node
from tests.support.run import write
from tests.support.servers import berth, free_port, wait_until
from tests.support.stack import SERVICES, Stack
from tests.support.traffic import Traffic

OUTAGE_SECONDS = 1.5 * SILENT_TICKS * TICK  # Longer than a lease.


@pytest.fixture(scope="module")
def stack():
    with Stack() as stack:
        stack.start_berth()
        # Few enough GPUs that the backlog after an outage must wait for room.
        nodes = write(stack.folder / "nodes.json", [node(f"n{number}", gpus=4) for number in range(8)])
        berth("apply", "-f", nodes, "--nats", stack.secret("gateway/nats-client"))
        yield stack


@pytest.fixture(scope="module")
def traffic(stack):
    with Traffic(stack.secret("gateway/nats-client")) as traffic:
        traffic.wait_for_progress()
        yield traffic
    berth("verify", "--nats", traffic.url)


def recover(traffic, fault):
    began = time.monotonic()
    traffic.wait_for_progress()
    print(f"{fault}: a new Job completed after {time.monotonic() - began:.1f} s")


def status(request):
    try:
        response = urllib.request.urlopen(request, timeout=120)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status


def start_services(stack):
    for service in stack.services.values():
        service.spawn()
    for service in stack.services.values():
        service.wait_ready()


def assert_nothing_was_lost_or_done_twice(stack, traffic):
    def rows(kind):
        return json.loads(stack.get(f"/api/v1/{kind}"))[kind]

    acknowledged = set(traffic.acknowledged)
    wait_until(lambda: acknowledged <= {row["name"] for row in rows("workloads") if row["state"] == "Completed"})
    starts = Counter(row["workload"] for row in rows("pods"))

    assert {starts[f"Job/{name}"] for name in acknowledged} == {2}
    assert [name for name, service in stack.services.items() if not service.running] == []


@pytest.mark.parametrize("name", SERVICES)
def test_a_standby_takes_over_from_a_paused_service_which_wakes_and_takes_over_from_a_killed_one(name, stack, traffic):
    leader, standby = stack.services[name], stack.spawn(name, free_port()).wait_ready()
    leader.pause()
    try:
        recover(traffic, f"SIGSTOP {name}")
    finally:
        leader.resume()
    traffic.wait_for_progress()
    standby.kill()
    recover(traffic, f"kill -9 {name}")

    assert_nothing_was_lost_or_done_twice(stack, traffic)


@pytest.mark.parametrize("name", ["nats", "postgres"])
@pytest.mark.parametrize(("fault", "cure"), [("pause", "resume"), ("kill", "start")])
def test_nothing_is_acknowledged_while_a_server_is_away_and_all_goes_on_after(name, fault, cure, stack, traffic):
    server = getattr(stack, name)
    getattr(server, fault)()
    sent_before = len(traffic.sent)
    time.sleep(OUTAGE_SECONDS)
    acknowledged_meanwhile = set(traffic.sent[sent_before:]) & set(traffic.acknowledged)
    getattr(server, cure)()
    recover(traffic, f"{fault} {name}")

    assert not acknowledged_meanwhile
    assert_nothing_was_lost_or_done_twice(stack, traffic)


def test_without_a_database_no_service_is_ready_and_clients_are_told_to_retry(stack, traffic):
    def readiness():
        return {status(f"http://127.0.0.1:{service.port}/readyz") for service in stack.services.values()}

    stack.postgres.kill()
    try:
        wait_until(lambda: readiness() == {503}, "every service to say that it cannot work")
        request = urllib.request.Request(f"{stack.server}/api/v1/apply", json.dumps(node("late")).encode())
        request.add_header("Authorization", f"Bearer {stack.secret('gateway/token')}")
        assert status(request) == 503
    finally:
        stack.postgres.start()
    wait_until(lambda: readiness() == {200}, "every service to be ready")


def test_sigterm_ends_each_service_cleanly_and_frees_its_lease(stack, traffic):
    traffic.wait_for_progress()
    for name in reversed(SERVICES):
        assert stack.services[name].terminate() == 0
        assert "Traceback" not in stack.services[name].output
    with Store.open(f"{stack.postgres.server_url}/berth") as log:
        about = log.about()
    start_services(stack)
    recover(traffic, "SIGTERM everything")

    assert (about.holder, [name for name, lease in json.loads(about.leases).items() if "holder" in lease]) == ("", [])
    assert_nothing_was_lost_or_done_twice(stack, traffic)


def test_the_log_outlives_every_process_and_the_streams_of_nats(stack, traffic):
    for process in (*stack.services.values(), stack.nats, stack.postgres):
        process.kill()
    shutil.rmtree(stack.folder / "volumes/nats/jetstream")
    for server in (stack.postgres, stack.nats):
        server.start()
    start_services(stack)
    recover(traffic, "kill -9 everything")

    assert_nothing_was_lost_or_done_twice(stack, traffic)
