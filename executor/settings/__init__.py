"""Executor's settings. An `EXECUTOR_*` variable overrides ./executor.toml, which overrides the default.

Start with `Settings`, in this file. `variables.py` finds misspelt variables, `strays.py` handles those that
lack the rest of their entry, and `tls.py` loads certificates. Each setting is described in
docs/reference/settings.md.
"""

import json
import os
import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator, model_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from executor.domain.errors import BadInput
from executor.domain.model import DeferredModel, Model, explain
from executor.domain.quota import Quota
from executor.domain.spec import RetryPolicy
from executor.domain.subscription import EventPattern, SubscriptionName
from executor.domain.values import (
    Choice,
    Count,
    Duration,
    Name,
    PositiveCount,
    PositiveDuration,
    Text,
    as_text,
    nearest,
)
from executor.net.http.addresses import BaseUrl, Headers, HostRule, Url
from executor.net.redis_url import normalise
from executor.settings.celery_apps import CeleryAppSettings
from executor.settings.commands import CommandSettings
from executor.settings.databases import Database, as_tables
from executor.settings.strays import strays_in, without_strays
from executor.settings.variables import faults_in

MEMORY_URL = "memory://"
_BAD_SETTINGS = "Bad settings (EXECUTOR_* or executor.toml):"

_AtLeastASecond = Annotated[PositiveDuration, Field(ge=1)]


def _split(value: object) -> object:
    """Reads a list from a variable, which may separate the items with commas or give them as JSON."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if re.match(r'\s*\[\s*["\]]', value) else value.replace(",", " ").split()


def _redis_address(url: str) -> str:
    try:
        return normalise(url)
    except BadInput as error:
        raise ValueError(str(error)) from None


def _not_blank(value: object) -> object:
    if isinstance(value, str) and not value.strip():
        raise ValueError("is empty; give it a value, or leave it out")
    return value


def _not_empty(items: tuple[object, ...]) -> tuple[object, ...]:
    if not items:
        raise ValueError("is empty, so nothing would be sent; for all, leave it out")
    return items


T = TypeVar("T")
_List = Annotated[tuple[T, ...], NoDecode, BeforeValidator(_split)]
_Absolute = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class LogFormat(Choice):
    TEXT = "text"
    JSON = "json"


class HealthCheckDefaults(Model):
    path: Name = "/health"
    field: Name = "version"
    interval: PositiveDuration = 3
    attempts: PositiveCount = 10


class NacosSettings(DeferredModel):
    url: BaseUrl
    # The service's name in Nacos, if that differs from its name in these settings.
    service: Name | None = None
    namespace: Text = ""
    group: Name = "DEFAULT_GROUP"
    username: Text = ""
    password: Text = Field(default="", repr=False)
    # By default, the version that the server supports is detected.
    api: Literal["v1", "v3"] | None = None
    # The scheme of the instances' URLs, not of Nacos's own.
    scheme: Literal["http", "https"] = "http"
    cache: Duration = 5


class ServiceSettings(DeferredModel):
    addresses: _List[BaseUrl] = ()
    nacos: NacosSettings | None = None

    @model_validator(mode="after")
    def _has_instances(self) -> Self:
        if not (self.addresses or self.nacos):
            raise ValueError("give `addresses`, `nacos`, or both")
        return self


_Service = Annotated[
    ServiceSettings,
    BeforeValidator(lambda given: {"addresses": given} if isinstance(given, str | list) else given),
]


class WebhookRetry(RetryPolicy):
    max_retries: Count = 10
    multiplier: Annotated[float, Field(ge=1, le=1000)] = 3
    max_delay: Duration = 3600


class WebhookSettings(DeferredModel):
    url: Url = Field(repr=False)
    # There are several secrets while one is being rotated. Only workers need them.
    secret: _List[str] = Field(default=(), repr=False)
    types: _List[EventPattern] = ()
    headers: Headers = Field(default_factory=dict, repr=False)
    timeout: Annotated[PositiveDuration, Field(le=300)] = 15
    concurrency: Annotated[PositiveCount, Field(le=64)] = 4
    retry: WebhookRetry = WebhookRetry()


class Topic(Choice):
    """What a notification can be sent for."""

    APPROVAL = "approval"
    STOPPED = "stopped"
    ROLLBACK = "rollback"
    ENDED = "ended"


class NotificationSettings(DeferredModel):
    # An Apprise URL. It contains credentials, so only workers need it.
    url: str | None = Field(default=None, repr=False)
    # Patterns for the names of plans.
    plans: Annotated[_List[Name], AfterValidator(_not_empty)] = ("*",)
    on: Annotated[_List[Topic], AfterValidator(_not_empty)] = tuple(Topic)
    timeout: Annotated[PositiveDuration, Field(le=300)] = 15
    retry: WebhookRetry = WebhookRetry()


class _File(TomlConfigSettingsSource):
    def __call__(self) -> dict[str, Any]:
        return as_tables(super().__call__(), {})


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="EXECUTOR_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        toml_file="executor.toml",
        frozen=True,
    )

    redis_url: Annotated[str | None, BeforeValidator(_not_blank)] = Field(default=None, repr=False)
    home: Annotated[_Absolute, BeforeValidator(_not_blank)] = Field(
        default_factory=lambda: user_data_path("executor")
    )
    fallback_to_memory: bool = False
    namespace: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")] = "executor"
    connections: dict[str, Annotated[str, AfterValidator(_redis_address)]] = Field(
        default_factory=dict, repr=False
    )
    services: dict[str, _Service] = Field(default_factory=dict)
    databases: dict[str, Database] = Field(default_factory=dict, repr=False)
    commands: dict[str, CommandSettings] = Field(default_factory=dict)
    celery: dict[str, CeleryAppSettings] = Field(default_factory=dict, repr=False)
    ca_file: _Absolute | None = None
    client_cert: _Absolute | None = None
    client_key: _Absolute | None = None
    allowed_hosts: Annotated[_List[HostRule] | None, NoDecode] = None
    allowed_tasks: Annotated[_List[str] | None, NoDecode] = None
    include: _List[str] = ()
    max_concurrency: PositiveCount = 10
    health_check: HealthCheckDefaults = HealthCheckDefaults()
    submitter: Name | None = None
    quota: Quota = Quota()
    webhooks: dict[SubscriptionName, WebhookSettings] = Field(default_factory=dict)
    notifications: dict[SubscriptionName, NotificationSettings] = Field(default_factory=dict)
    feed_length: Annotated[PositiveCount, Field(ge=100)] = 100_000
    drift_check_seconds: Duration = 60
    log_format: LogFormat = LogFormat.TEXT
    lease_seconds: _AtLeastASecond = 30
    shutdown_seconds: _AtLeastASecond = 25
    heartbeat_seconds: PositiveDuration = 10
    lock_ttl: _AtLeastASecond = 9000
    checkpoint_ttl: _AtLeastASecond = 7 * 86_400
    projection_ttl: _AtLeastASecond = 30 * 86_400
    audit_ttl: _AtLeastASecond = 365 * 86_400
    flower_url: BaseUrl | None = None
    dashboard_url: BaseUrl | None = None

    @field_validator(
        "services",
        "connections",
        "databases",
        "commands",
        "celery",
        "webhooks",
        "notifications",
        mode="before",
    )
    @classmethod
    def _not_misplaced(cls, table: object) -> object:
        """Catches a setting added at the end of executor.toml, where TOML puts it in the last table."""
        for name in table if isinstance(table, dict) else ():
            if name in cls.model_fields and name != "home":
                raise ValueError(f"`{name}` is a setting; in executor.toml, put it above the first [table]")
        return table

    @field_validator("services", "connections", "databases", "commands", "celery", "notifications")
    @classmethod
    def _distinct_names(cls, table: dict[str, T]) -> dict[str, T]:
        """Refuses two names that differ only in case, or in `-` and `_`.

        A variable cannot spell those differences. One meant to replace `eu-1` would silently add `eu_1`.
        """
        seen: dict[str, str] = {}
        for name in table:
            if (other := seen.setdefault(name.lower().replace("-", "_"), name)) != name:
                raise ValueError(
                    f"`{other}` and `{name}` are too alike; "
                    "to override an entry, spell its name exactly the same"
                )
        return table

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        file = _File(settings_cls)
        variables = as_tables(without_strays(env_settings(), file(), os.environ), os.environ)
        return init_settings, InitSettingsSource(settings_cls, variables), file

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """Reads the settings. Raises BadInput, which lists the faults."""
        settings, faults = None, list[str]()
        try:
            settings = cls(**overrides)
        except ValidationError as invalid:
            faults = [
                f"{'.'.join(map(str, path))}: {message}"
                + ("" if path[0] in cls.model_fields else f"; {nearest(str(path[0]), cls.model_fields)}")
                for path, message in explain(invalid)
            ]
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, OSError) as error:
            raise BadInput(f"executor.toml cannot be read: {error}") from None
        except SettingsError as error:
            raise BadInput(f"Bad settings: {error}") from None
        has_redis = settings is None or settings.redis_url is not None
        faults = list(faults_in(os.environ, cls.model_fields, overrides, has_redis=has_redis)) or faults
        if faults or settings is None:
            raise BadInput("\n  ".join([_BAD_SETTINGS, *faults]))
        return settings

    @property
    def is_private(self) -> bool:
        """Whether the ledger is the private Redis or in memory, so that only this user can submit to it."""
        return self.redis_url in (None, MEMORY_URL)

    @property
    def names(self) -> dict[str, Collection[str]]:
        """The names by which plans refer to entries of these settings, for each kind of entry."""
        return {
            "service": self.services,
            "connection": self.connections,
            "database": self.databases,
            "command": self.commands,
            "app": self.celery,
        }

    def refuse_strays(self) -> None:
        """Raises BadInput if a variable belongs to a webhook or a Nacos that has no URL.

        A worker calls this. It would otherwise never send that webhook or ask that Nacos, and tell nobody.
        """
        with_nacos = [name for name, service in self.services.items() if service.nacos]
        if faults := list(strays_in(os.environ, self.webhooks, with_nacos)):
            raise BadInput("\n  ".join([_BAD_SETTINGS, *faults]))

    def as_environment(self) -> dict[str, str]:
        """Returns the variables that give another process these settings."""
        values = self.model_dump(mode="json", exclude_none=True)
        return {f"EXECUTOR_{name.upper()}": as_text(value) for name, value in values.items()}
