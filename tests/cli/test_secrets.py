"""Searches everywhere that a secret, or a credential from a sensitive step, could be left."""

import json
import re
from urllib.parse import quote

import pytest
import urllib3
from redis import Redis

from tests.support.cli import executor, saved
from tests.support.flower import flower_api, flower_tasks
from tests.support.plans import plan, post, stage
from tests.support.processes import WITH_OWN_CODE, free_port
from tests.support.target import Reply
from tests.support.waiting import until

# Each contains a word that no encoding changes.
SECRET, CREDENTIAL = 'planted/+ "é"', 'minted-by/+ "server"'
LEAK = re.compile("planted|PLANTED|minted-")


def places_in(server):
    """Returns each key that contains either value, with the field if the key is a hash."""
    read = {
        b"string": "GET",
        b"list": "LRANGE 0 -1",
        b"set": "SMEMBERS",
        b"zset": "ZRANGE 0 -1",
        b"stream": "XRANGE - +",
    }
    with Redis.from_url(server.url) as redis:
        for key in redis.scan_iter():
            if (kind := redis.type(key)) == b"hash":
                values = redis.hgetall(key)
            else:
                command, *arguments = read.get(kind, "GET").split()
                values = {b"": redis.execute_command(command, key, *arguments)}
            for field, value in values.items():
                for word in set(LEAK.findall(repr((key, field, value)))):
                    yield word, re.sub(r":[0-9a-f]{16}-\d+", "", key.decode()), field.decode()


@pytest.mark.timeout(300)
def test_neither_is_in_any_key_log_event_dead_letter_diff_or_flower_page(
    redis_server, client, start_worker, background, target
):
    def echo(seen):
        said = seen.headers["authorization"].encode("latin-1").decode()
        return Reply(
            503,
            {
                "error": f"{said} is wrong",
                "as sent": quote(said),
                "to": seen.path,
                "with": seen.body.decode(),
            },
        )

    def sending(value):
        step = post(
            target,
            "echo",
            headers={"Authorization": f"Bearer {{{{ {value} }}}}"},
            json={"is": f"{{{{ {value} }}}}"},
        )
        return {**step, "url": f"{step['url']}?token={{{{ {value} }}}}"}

    target.on("/echo", echo)
    target.on("/mint", Reply(200, {"token": CREDENTIAL}))
    target.on("/leak", Reply(500, {"token": CREDENTIAL}))
    worker = start_worker("--loglevel=debug", env={**WITH_OWN_CODE, "EXECUTOR_SECRET_TOKEN": SECRET})
    port = free_port()
    flower = background("executor", "flower", f"--port={port}")
    until(lambda: client.wait(client.submit(plan()).id, 60) and flower_tasks(flower, port))

    mint = post(target, "mint", id="mint", sensitive=True)
    store = {"type": "redis_write", "key": "credential", "value": "{{ steps.mint.body.token }}"}
    cases = {
        "secret": [sending("secret('TOKEN')")],
        "derived": [sending("secret('TOKEN') | upper")],
        "custom": [{"type": "careless", "password": "{{ secret('TOKEN') }}"}],
        "credential": [mint, store, sending("steps.mint.body.token")],
        "unnamed": [post(target, "mint", sensitive=True), post(target, "leak")],
        "failed": [post(target, "leak", sensitive=True)],
        "mismatch": [post(target, "mint", sensitive=True, expect={"token": "another"})],
        **{
            ending: [{"type": "mint", "seed": "abc", "then": ending, "sensitive": True}]
            for ending in ("crash", "fail")
        },
    }
    stages = [
        stage(f"{name} {at}", step, when=f"{{{{ tenant.id == '{name}' }}}}")
        for name, steps in cases.items()
        for at, step in enumerate(steps)
    ]
    file = saved(plan(*stages, tenants=list(cases), retry={"max_retries": 1, "delay": 0}))
    plan_id = client.wait(client.submit(file).id, 120).id
    letters = {letter.tenant: letter for letter in client.dead_letters()}

    assert letters.keys() == cases.keys()
    assert all(
        "Bearer [secret] is wrong" in letters[tenant].last_response.body
        for tenant in ("secret", "derived", "credential")
    )
    assert letters["custom"].message == f"RuntimeError: [secret] was refused, and is {len(SECRET)} long"
    assert {json.loads(request.body)["is"] for request in target.requests("/echo")} == {
        SECRET,
        SECRET.upper(),
        CREDENTIAL,
    }
    commands = [
        ["status", plan_id],
        ["tasks", plan_id],
        ["events"],
        ["dlq", "show", "--plan", plan_id],
        ["diff", file],
    ]
    shown = {command[0]: executor(*command, "--json").stdout for command in commands}
    client.rollback(plan_id, tenants="custom", wait=True, timeout=60)
    assert client.tasks(plan_id, tenants="custom")[0].status == "ROLLED_BACK"
    until(lambda: sum(task[2] == "FAILURE" for task in flower_tasks(flower, port)) == len(cases))
    tasks = flower_api(flower, port, "tasks")
    login = urllib3.make_headers(
        basic_auth=":".join(re.search(r"user (\w+), password (\S+)\)", flower.logs()).groups())
    )
    for page in ["workers", *(f"task/{id}" for id, row in tasks.items() if row["state"] != "SUCCESS")]:
        answer = urllib3.request("GET", f"http://127.0.0.1:{port}/{page}", headers=login)
        assert answer.status == 200
        shown[page] = answer.data.decode()
    shown |= {
        "flower": json.dumps([tasks, flower_api(flower, port, "workers?refresh=1")]),
        "log": worker.logs(),
    }
    assert "logging in with [secret]" in shown["log"]
    assert [line for text in shown.values() for line in text.splitlines() if LEAK.search(line)] == []
    assert set(places_in(redis_server)) == {
        ("minted-", "executor:task", "outputs"),
        ("minted-", "executor:journal", ""),
        ("minted-", "credential", ""),
    }
    assert not any(b"planted" in file.read_bytes().lower() for file in redis_server.folder.rglob("*.aof"))
