"""Three NATS servers, each with the stack's accounts and the cluster settings of docs/operations.md."""

import re
from contextlib import ExitStack

from tests.support.live import Up
from tests.support.objects import node
from tests.support.programs import ROOT, program
from tests.support.servers import free_port
from tests.support.stack import Announcing, replaced
from tests.support.traffic import Traffic


def configure(folder, number, port, routes):
    (documented,) = re.findall(r"```\n(server_name:.*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL)
    others = [route for route in routes if route != routes[number]]
    own = {
        "port: 4222": f'listen: "127.0.0.1:{port}"',
        "port: 6222": f'listen: "{routes[number]}"',
        "127.0.0.1:8222": f"127.0.0.1:{free_port()}",
        "/data": folder / f"data-{number}",
        "nats-1": f"nats-{number}",
        "nats-2:6222": others[0],
        "nats-3:6222": others[1],
    }
    file = folder / f"{number}.conf"
    file.write_text(replaced((ROOT / "ops/nats/nats.conf").read_text() + documented, own))
    return file


def test_work_goes_on_while_each_server_in_turn_is_dead_or_paused(tmp_path):
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/passwords.conf").write_text('SERVICES_PASSWORD: "one"\nCLIENT_PASSWORD: "two"\n')
    ports, routes = [free_port() for _ in range(3)], [f"127.0.0.1:{free_port()}" for _ in range(3)]
    files = [configure(tmp_path, number, port, routes) for number, port in enumerate(ports)]

    def urls(credentials):
        return ",".join(f"nats://{credentials}@127.0.0.1:{port}" for port in ports)

    with ExitStack() as stack:
        servers = [stack.enter_context(Announcing("Server is ready", program("nats-server"), "-c", f)) for f in files]
        up = stack.enter_context(Up(env={"BERTH_NATS": urls("services:one")}))
        up.apply(node(cpu=64, gpus=64))
        with Traffic(urls("client:two")) as traffic:
            for server in servers:
                server.kill()
                traffic.wait_for_progress()
                server.start()
            for server in servers:
                server.pause()
                traffic.wait_for_progress()
                server.resume()
        up.await_states(**dict.fromkeys(traffic.acknowledged, "Completed"))

        assert up.run("verify").status == 0
