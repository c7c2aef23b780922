"""One contract for both buses, and what only NATS can do wrong."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from random import Random

import pytest
from nats.aio.client import Client

from berth.shared.bus import Message, NobodyServes, Route, Topic, Unavailable
from berth.shared.bus.local import LocalBus
from berth.shared.bus.nats import connect
from berth.shared.bus.parts import MAX_UNFINISHED, Joiner, split
from berth.shared.errors import BadInput
from tests.support.programs import run
from tests.support.servers import Nats, free_port
from tests.support.tally import until

SHOUT = Route("test.shout", str, str, max_bytes=2**23)
RAW = Route("test.raw", Message, Message)
NEWS = Topic("test.news", str)


async def shout(text):
    if text == "refuse":
        raise Unavailable("not now")
    if text == "crash":
        raise KeyError("a secret")
    return text.upper()


@pytest.fixture(scope="module")
def url():
    with Nats() as server:
        yield server.url


@pytest.fixture(params=["local", "nats", "nats in one process"])
async def ends(request, url):
    async with connect(url, 60) as one, connect(url, 60) as other:
        yield {"local": [LocalBus()] * 2, "nats": (one, other), "nats in one process": (one, one)}[request.param]


@pytest.mark.parametrize("size", [0, 10, 3_000_000])
async def test_a_request_of_any_size_is_answered(ends, size):
    server, client = ends
    async with server.serve(SHOUT, shout):
        assert await client.request(SHOUT, "a" * size, 60) == "A" * size


async def test_news_is_heard_once_and_in_order(ends):
    heard, told = [], ["a", "b" * 3_000_000, "c"]
    async with ends[0].subscribe(NEWS, heard.append):
        for news in told:
            await ends[1].publish(NEWS, news)
        await until(lambda: "c" in heard)
    assert heard == told


async def test_a_message_travels_with_its_headers(ends):
    async def mirror(message):
        return message

    message = Message(b"\xff" * 2_000_000, {"traceparent": "00-1"})
    async with ends[0].serve(RAW, mirror):
        assert await ends[1].request(RAW, message, 60) == message


async def test_a_failure_reaches_the_caller_without_its_details_and_stops_nobody(ends):
    server, client = ends
    async with server.serve(SHOUT, shout):
        with pytest.raises(Unavailable, match="not now"):
            await client.request(SHOUT, "refuse", 60)
        with pytest.raises(Unavailable, match=r"failed with KeyError$"):
            await client.request(SHOUT, "crash", 60)
        assert await client.request(SHOUT, "on", 60) == "ON"


async def test_a_route_with_no_server_says_so(ends):
    with pytest.raises(NobodyServes):
        await ends[1].request(SHOUT, "a", 0.01 if type(ends[1]) is LocalBus else 60)


@pytest.mark.parametrize(
    ("data", "headers"),
    [(b"{", {}), (b"7", {}), (b'"\xff"', {}), (b"[" * 10**5, {}), (b"", {"Berth-Part": "x"}), (b" " * 2**24, {})],
    ids=["cut off", "wrong type", "not UTF-8", "deep", "bad part", "too large"],
)
async def test_a_malformed_request_gets_an_error_and_stalls_nobody(url, data, headers):
    async with connect(url, 60) as server, connect(url, 60) as client, server.serve(SHOUT, shout):
        with pytest.raises(Unavailable) as refusal:
            await client.request(Route(SHOUT.subject, Message, Message), Message(data, headers), 60)
        assert "no answer" not in str(refusal.value)
        assert await client.request(SHOUT, "a", 60) == "A"


def test_parts_join_whatever_is_between_them_and_a_missing_one_loses_the_message():
    dice, joiner = Random(1), Joiner(10_000)
    messages = [Message(dice.randbytes(dice.randrange(500)), {"n": str(n)}) for n in range(MAX_UNFINISHED)]
    queues = [list(split(message, 64)) for message in [*messages[1:], Message(b"x" * 300)]]
    del queues[-1][2]
    joined = []
    while queues := [queue for queue in queues if queue]:
        joined.append(joiner.join(dice.choice(queues).pop(0)))
    assert sorted(filter(None, joined), key=lambda message: int(message.headers["n"])) == messages[1:]


async def test_a_busy_process_still_gives_signs_of_life(url):
    heard = []

    async def listen():
        async with connect(url, 60) as listener, listener.subscribe(NEWS, heard.append):
            await until(lambda: heard)

    async with connect(url, 60) as bus, bus.pulse(NEWS, "alive", 0.05):
        listening = asyncio.get_running_loop().run_in_executor(None, asyncio.run, listen())
        deadline = time.monotonic() + 60
        while not heard and time.monotonic() < deadline:
            time.sleep(0.01)
        assert heard[0] == "alive"
        await listening


async def test_a_sender_that_is_cancelled_in_mid_flush_stops(url):
    async with connect(url, 60) as bus:
        sending = asyncio.create_task(bus.publish(NEWS, "a" * 10_000_000))
        await asyncio.sleep(0)
        sending.cancel()
        await asyncio.wait([sending])
    assert sending.cancelled()


async def test_connecting_ends_even_if_the_library_swallows_a_cancellation(url, monkeypatch):
    async def stubborn(*_, **__):
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.sleep(60)

    monkeypatch.setattr(Client, "connect", stubborn)
    with pytest.raises(Unavailable, match="does not answer"):
        await AsyncExitStack().enter_async_context(connect(url, 0.01))


async def test_a_wrong_password_is_reported_and_not_repeated():
    with Nats("--user=berth", "--pass=right") as server:
        async with connect(server.url.replace("//", "//berth:right@"), 60) as bus:
            assert bus.client.is_connected
        with pytest.raises(Unavailable, match="Authorization") as refusal:
            await AsyncExitStack().enter_async_context(connect(server.url.replace("//", "//berth:wrong@"), 3))
    assert "wrong" not in str(refusal.value)


@pytest.mark.parametrize("start", ["berth:hunter2@", "hunter2@", "nats://berth:hunter 2@", "nats://berth:hunter@2@"])
async def test_a_server_that_cannot_be_reached_is_named_without_its_credentials(start):
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    with pytest.raises(Unavailable, match=f"at {', '.join(addresses)}: ") as refusal:
        await AsyncExitStack().enter_async_context(connect(", ".join(start + each for each in addresses), 0.2))
    assert "hunter" not in str(refusal.value)


async def test_a_server_that_is_down_does_not_hide_why_another_refuses():
    with Nats("--auth=right") as server, pytest.raises(Unavailable, match="Authorization") as refusal:
        await AsyncExitStack().enter_async_context(connect(f"{server.url},nats://127.0.0.1:{free_port()}", 3))
    assert str(refusal.value).count("Connect call failed") == 1


@pytest.mark.parametrize(("flags", "user"), [(["--user=berth", "--pass=a@/,%41"], "berth:"), (["--auth=a@/,%41"], "")])
async def test_credentials_are_percent_encoded_as_in_any_url(flags, user):
    with Nats(*flags) as server:
        async with connect(server.url.replace("//", f"//{user}a%40%2F%2C%2541@"), 60) as bus:
            assert bus.client.is_connected


@pytest.mark.parametrize("password", ["hunter/2", "2/hunter", "hunter,2", "2#hunter", "2?hunter", "[hunter"])
async def test_a_url_whose_password_is_not_encoded_is_refused_without_being_quoted(url, password):
    with pytest.raises(BadInput, match="percent-encoded") as refusal:
        await AsyncExitStack().enter_async_context(connect(url.replace("//", f"//berth:{password}@"), 1))
    assert "hunter" not in str(refusal.value)


async def test_tls_checks_the_server_and_never_falls_back(url, tmp_path, monkeypatch):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    run("openssl", *request.split(), "-out", certificate, "-keyout", key)
    with Nats("--tlsverify", f"--tlscert={certificate}", f"--tlskey={key}", f"--tlscacert={certificate}") as server:
        for untrusted in (server.url, url):
            with pytest.raises(Unavailable):
                await AsyncExitStack().enter_async_context(connect(untrusted.replace("nats:", "tls:"), 1))
        for name, path in {"CA": certificate, "CERT": certificate, "KEY": key}.items():
            monkeypatch.setenv(f"BERTH_NATS_{name}", str(path))
        async with connect(server.url, 60) as one, connect(server.url, 60) as other, one.serve(SHOUT, shout):
            assert await other.request(SHOUT, "a", 60) == "A"
