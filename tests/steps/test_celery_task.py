import pytest

from executor.settings import Settings
from executor.steps.setup import step_types, targets_of

TASK = {"type": "celery_task", "name": "shop.reindex", "queue": "{{ tenant.id }}"}


def why_never_started(spec, url="redis://db:6379/0"):
    settings = Settings()
    types = step_types(settings, targets_of(settings, url, None), dict)
    return types.why_never_started(spec, {"tenant": {"id": "shop"}}, 12)


@pytest.mark.parametrize("url", ["redis://ann:hunter2@db:6379/0", "redis://db:6379/0?password=hunter2"])
def test_a_task_that_no_worker_took_names_its_queue_and_broker_without_the_password(url):
    assert why_never_started(TASK, url) == (
        "No worker took shop.reindex from the queue shop within 12s. Is one running on redis://db:6379/0? "
        "If its workers use another broker, name their Celery app with `app`."
    )


@pytest.mark.parametrize("keys", [{"sensitive": True}, {"queue": "{{ tenant.missing }}"}])
def test_a_step_whose_fields_cannot_be_shown_keeps_the_general_message(keys):
    assert why_never_started({**TASK, **keys}) is None
