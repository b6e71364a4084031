import pytest

from executor.domain.errors import BadInput
from executor.settings import Settings

BROKER = "amqp://ann:hunter2@mq:5672/shop"


def load(**app):
    return Settings.load(celery={"shop": {"broker": BROKER, **app}})


@pytest.mark.parametrize(
    ("app", "fault"),
    [
        ({"broker": "sqs://ann:hunter2@"}, "broker: must begin with redis://"),
        ({"broker": "amqp://"}, "broker: names no host"),
        ({"broker": "redis://:hunter2@/0"}, "broker: names no host"),
        ({"broker": "amqp://ann:a/hunter2@mq"}, "write / as %2F"),
        ({"broker": "amqp://ann:a?hunter2@mq"}, "? as %3F"),
        ({"broker": "amqp://ann:1;hunter2@mq"}, "write ; as %3B"),
        ({"broker": "amqp://ann:hunter2"}, "broker: has a bad host or port"),
        ({"backend": "django-db"}, "backend: must begin with"),
        ({"backend": "db+postgresql://ann:a@hunter2@db/app"}, "write @ as %40"),
        ({"config": {"broker_url": BROKER}}, "must not have `broker_url`"),
        ({"config": {"CELERY_ROUTES": {}}}, "lower-case name"),
    ],
)
def test_a_bad_app_is_refused_without_showing_its_password(app, fault):
    with pytest.raises(BadInput) as refused:
        load(**app)

    assert fault in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_an_app_shows_no_password():
    settings = load(
        broker=f"{BROKER};amqp://ann:s%2Fcret@mq2/shop",
        backend="db+postgresql://db/app?password=third",
        config={"broker_transport_options": {"sentinel_kwargs": {"password": "fourth"}}},
    )
    app = settings.celery["shop"]

    assert app.broker_address == "amqp://mq:5672/shop;amqp://mq2/shop"
    assert app.backend_address == "db+postgresql://db/app"
    assert app.redact("hunter2, s/cret, s%2Fcret, third, fourth") == ", ".join(["***"] * 5)
    assert "hunter2" not in repr(settings) + repr(app)


def test_an_apps_config_reaches_a_child_process_unchanged(monkeypatch):
    settings = load(config={"task_routes": {"Shop.Reindex": {"queue": "Search"}}})
    monkeypatch.setenv("EXECUTOR_CELERY", settings.as_environment()["EXECUTOR_CELERY"])

    assert Settings.load().celery == settings.celery


@pytest.mark.parametrize(
    "app",
    [
        {"broker": "redis://cache:6379/3", "backend": "redis://:hunter2@cache:6379/4"},
        {"broker": "amqp://mq:5672;amqp://ann:hunter2@mq2"},
        {"broker": "amqp://ann:a@hunter2@mq"},
        {"broker": "amqp://ann@example.com:hunter2@mq"},
    ],
)
def test_a_password_is_hidden_whatever_comes_before_it(app):
    assert "hunter2" not in load(**app).celery["shop"].redact(f"cannot use {app}")
