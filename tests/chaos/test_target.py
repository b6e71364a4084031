"""The target honours Idempotency-Key, or the checker would blame Executor for its repeats."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from chaos.gateway import Gateway
from chaos.target import Target
from chaos.user.call import call


def test_a_repeat_gets_409_until_the_first_has_taken_effect_and_then_has_no_effect(monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_WORKER", "default-0")
    with Target(1, Gateway({})) as target, ThreadPoolExecutor(1) as pool:
        send, first = partial(call, f"{target.url}/a/t0", {"Unit": "prepare", "Step": "0"}, "key"), []
        with target.catch(lambda _: True, bait=lambda: first.append(pool.submit(send))):
            assert send() == 409
            assert not target.idle
        assert (first[0].result(), send()) == (200, 200)

    original, turned_away, repeat = target.log
    assert turned_away.took_effect is None
    assert turned_away.at < original.took_effect == repeat.took_effect
