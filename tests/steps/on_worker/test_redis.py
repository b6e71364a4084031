from secrets import token_hex

import pytest

from tests.support.waiting import until


@pytest.fixture
def key():
    return f"cfg:{token_hex(4)}"


def write(key, **keys):
    return {"type": "redis_write", "key": key, **keys}


def test_set_writes_maps_as_json_and_gives_the_previous_value(output, redis, key):
    redis.set(key, "blue")

    assert output(write(key, value={"unit": "grün", "version": "{{ plan.version }}"}, ttl="1h")) == {
        "previous": "blue"
    }
    assert redis.get(key) == '{"unit":"grün","version":"2"}'
    assert 3500 < redis.ttl(key) <= 3600


def test_each_op(output, redis, key):
    assert output(write(f"{key}:h", field="a", value=1)) == {"previous": None}
    assert output(write(f"{key}:h", fields={"a": True, "b": [1]})) == {"previous": {"a": "1", "b": None}}
    assert output(write(f"{key}:h", op="DELETE", field="b")) == {"previous": "[1]"}
    assert redis.hgetall(f"{key}:h") == {"a": "true"}
    assert [output(write(f"{key}:s", op="sadd", value="m"))["previous"] for _ in range(2)] == [False, True]
    assert [output(write(f"{key}:z", op="zadd", value="m", score=n))["previous"] for n in (0, 2)] == [None, 0]
    assert redis.zscore(f"{key}:z", "m") == 2
    output(write(f"{key}:l", op="lpush", value="x"))
    assert redis.lrange(f"{key}:l", 0, -1) == ["x"]
    output(write(f"{key}:l", op="delete"))
    assert not redis.exists(f"{key}:l")


def test_a_key_of_another_type_is_left_alone(run, redis, key):
    redis.hset(key, "a", "1")

    assert run(write(key, value="new")).failure.code == "WRONG_TYPE"
    assert redis.hgetall(key) == {"a": "1"}


def test_executors_own_keys_are_refused_even_when_only_a_worker_can_tell(run, redis, key):
    redis.set(key, "executor:holders")

    task = run(write(key, id="read", value="x"), write("{{ steps.read.previous }}", op="delete"))

    assert "Executor's own keys" in task.failure.message


def test_publish_counts_its_receivers(output, redis, key):
    with redis.pubsub() as listener:
        listener.subscribe(key)
        until(listener.get_message)

        assert output({"type": "publish", "channel": key, "message": {"id": "{{ tenant.id }}"}}) == {
            "receivers": 1
        }
        assert until(listener.get_message)["data"] == '{"id":"t0"}'


def test_a_collection_too_large_to_journal_is_not_deleted(run, redis, key):
    redis.rpush(key, *range(50_001))

    assert run({"type": "redis_write", "op": "delete", "key": key}).failure.code == "TOO_LARGE"
    assert redis.exists(key)
