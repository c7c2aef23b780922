"""What the stack's NATS configuration lets a client do. A bare connection plays the services."""

import asyncio
import json

import nats
import pytest

from berth.shared.log import protocol
from tests.support.stack import Stack

INTERNAL = [protocol.APPEND.subject, protocol.CLAIM.subject, protocol.NEWS.subject]
PATIENCE = 60


@pytest.fixture(scope="module")
def stack():
    with Stack() as stack:
        yield stack


@pytest.fixture
async def services(stack):
    async with await nats.connect(stack.secret("bus-secret/url")) as connection:
        yield connection


@pytest.fixture
async def client(stack):
    refusals = asyncio.Queue()
    async with await nats.connect(stack.secret("gateway/nats-client"), error_cb=refusals.put) as connection:
        connection.refusals = refusals
        yield connection


async def listening(connection, subject):
    subscription = await connection.subscribe(subject)
    for _ in range(2):  # The library lets the first ping overtake the subscription.
        await connection.flush(PATIENCE)
    return subscription


async def refusal(client):
    return str(await asyncio.wait_for(client.refusals.get(), PATIENCE))


async def test_a_client_submits_under_its_own_name_and_follows_events(services, client):
    requests, events = await listening(services, "berth.api.apply"), await listening(client, "berth.events.>")
    claimed = {"Nats-Request-Info": json.dumps({"user": "somebody-else"})}
    reply = asyncio.create_task(client.request("berth.api.apply", b"{}", PATIENCE, headers=claimed))
    request = await requests.next_msg(PATIENCE)
    await services.publish(request.reply, b'{"seq": 1}')
    await services.publish("berth.events.allocation", b"placed")

    assert json.loads(request.headers["Nats-Request-Info"])["user"] == "client"
    assert (await reply).data == b'{"seq": 1}'
    assert (await events.next_msg(PATIENCE)).data == b"placed"


@pytest.mark.parametrize(
    "subject",
    [
        *INTERNAL,
        "berth.events.allocation",
        "_INBOX.reply",
        "$JS.API.STREAM.PURGE.BERTH",
        "$JS.API.CONSUMER.CREATE.BERTH",
    ],
)
async def test_a_client_cannot_publish_a_decision_a_reply_or_an_order_to_jetstream(services, client, subject):
    heard = await listening(services, ">")
    await client.publish(subject, b"forged")
    await client.publish("berth.api.apply", b"allowed")

    assert "permissions violation for publish" in await refusal(client)
    assert (await heard.next_msg(PATIENCE)).data == b"allowed"


@pytest.mark.parametrize("subject", [*INTERNAL, "berth.api.apply", ">"])
async def test_a_client_cannot_listen_in_the_place_of_a_service(client, subject):
    await listening(client, subject)
    assert "permissions violation for subscription" in await refusal(client)


async def test_a_reply_may_come_in_parts(services, client):
    requests, inbox = await listening(services, "berth.api.pods"), await listening(client, "_INBOX.parts")
    await client.publish("berth.api.pods", b"{}", reply="_INBOX.parts")
    request = await requests.next_msg(PATIENCE)
    for part in (b"first", b"last"):
        await services.publish(request.reply, part)

    assert [(await inbox.next_msg(PATIENCE)).data for _ in range(2)] == [b"first", b"last"]


async def test_a_client_does_not_hear_the_replies_that_services_get(services, client):
    inboxes = await listening(client, "_INBOX.>")
    requests = await listening(services, "berth.api.apply")
    await services.publish("_INBOX.service", b"private")
    await client.publish("berth.api.apply", b"{}", reply="_INBOX.client")
    await services.publish((await requests.next_msg(PATIENCE)).reply, b"its own")

    assert (await inboxes.next_msg(PATIENCE)).data == b"its own"


async def test_a_reply_subject_cannot_make_the_gateway_publish_to_a_service(services, client):
    requests, heard = await listening(services, "berth.api.apply"), await listening(services, "berth.journal.>")
    await client.publish("berth.api.apply", b"{}", reply=protocol.APPEND.subject)
    await services.publish((await requests.next_msg(PATIENCE)).reply, b"the gateway's answer")
    await services.publish(protocol.APPEND.subject, b"a real batch")

    assert (await heard.next_msg(PATIENCE)).data == b"a real batch"


@pytest.mark.parametrize("credentials", ["", "client:wrong@", "services:{client}@"])
async def test_nobody_connects_without_the_right_password(stack, credentials):
    credentials = credentials.format(client=stack.secret("nats-secret/client"))
    url = f"nats://{credentials}127.0.0.1:{stack.ports['nats']}"
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        # A verbose client reads the refusal before it writes again, so no reset overtakes it.
        await nats.connect(url, allow_reconnect=False, verbose=True)
