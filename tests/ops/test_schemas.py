"""The generated documents describe the messages that really travel."""

import asyncio
import json
import re

import nats
import pytest
from jsonschema import Draft7Validator, Draft202012Validator, ValidationError

from berth.services.gateway.specs import asyncapi, json_schemas
from berth.shared.client import api
from berth.shared.log.records import entries
from tests.support import objects as k
from tests.support.live import Up
from tests.support.random_cluster import FEATURES, random_cluster
from tests.support.run import run


def check(channel, name, message):
    document = asyncapi()
    payload = document["channels"][channel]["messages"][name]["payload"]
    Draft7Validator(payload | {"components": document["components"]}).validate(message)


def test_events_meet_their_schema_and_a_damaged_one_does_not():
    batches = [batch for seed in range(5) for batch in run(random_cluster(seed, FEATURES)).batches]
    events = (json.loads(entry.spell()) for batch in batches for entry in entries(batch))
    samples = {(event["type"], event.get("object", {}).get("kind"), *event): event for event in events}.values()
    validator = Draft202012Validator(json_schemas())

    assert len(samples) > 30
    for event in samples:
        validator.validate(event)
    placed = next(event for event in samples if event["type"] == "gang.placed")
    with pytest.raises(ValidationError):
        validator.validate(placed | {"gang": 7})


def test_the_asyncapi_document_has_no_keyword_that_its_dialect_reads_otherwise():
    assert re.findall(r'"(?:discriminator|prefixItems)":', json.dumps(asyncapi())) == []


async def test_every_subject_of_the_asyncapi_document_carries_what_it_says(nats_url):
    cluster = k.node(), k.flavor(), k.queue(), k.device_class(), k.resource_slice(), k.claim_template()
    work = k.job(queue="q", claim="gpu", run_for="forever")
    requests = {"why": {"key": "Job/default/j"}, "apply": k.as_list(*cluster, work), "delete": work}

    async def call(name, request):
        subject = asyncapi()["channels"][name]["address"]
        return json.loads((await client.request(subject, json.dumps(request).encode(), 60)).data)

    async def call_and_check(name):
        check(name, "request", request := requests.get(name, {}))
        check(f"{name}Reply", "answer", await call(name, request))

    with Up("--nats", nats_url):
        async with await nats.connect(nats_url) as client, asyncio.timeout(120):
            feed = await client.subscribe(asyncapi()["channels"]["feed"]["address"].format(service="allocation"))
            await call_and_check("apply")
            check("feed", "events", json.loads((await feed.next_msg(120)).data))
            await call("events", {"types": ["pods.started"], "wait": 20})
            for name in (*(each.name for each in api.READS), "delete"):
                await call_and_check(name)
            check("applyReply", "refusal", await call("apply", k.pod(cpu="lots")))
