"""Settings: `EXECUTOR_*` variables, over executor.toml in the working directory, over defaults."""

import logging
import os
import tomllib
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from platformdirs import user_data_path
from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from executor.domain.errors import BadInput
from executor.domain.model import Model, explain
from executor.domain.values import Name, PositiveCount, PositiveDuration, nearest

log = logging.getLogger(__name__)

MEMORY_URL = "memory://"
# Safeguards that this release lacks. To ignore one would run plans without it.
_RESERVED = ("allowed_hosts", "allowed_tasks")

_AtLeastASecond = Annotated[PositiveDuration, Field(ge=1)]


class HealthCheckDefaults(Model):
    field: Name = "version"
    interval: PositiveDuration = 3
    attempts: PositiveCount = 10


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="EXECUTOR_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        toml_file="executor.toml",
        frozen=True,
    )

    redis_url: str | None = Field(default=None, repr=False)
    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())] = Field(
        default_factory=lambda: user_data_path("executor")
    )
    fallback_to_memory: bool = False
    namespace: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")] = "executor"
    max_concurrency: PositiveCount = 10
    health_check: HealthCheckDefaults = HealthCheckDefaults()
    lease_seconds: _AtLeastASecond = 30
    heartbeat_seconds: PositiveDuration = 10
    lock_ttl: _AtLeastASecond = 9000
    checkpoint_ttl: _AtLeastASecond = 7 * 86_400
    projection_ttl: _AtLeastASecond = 30 * 86_400

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, TomlConfigSettingsSource(settings_cls)

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        _check_variables(cls.model_fields.keys(), overrides)
        try:
            return cls(**overrides)
        except ValidationError as invalid:
            faults = [
                f"{'.'.join(map(str, path))}: {message}"
                + ("" if path[0] in cls.model_fields else f"; {nearest(str(path[0]), cls.model_fields)}")
                for path, message in explain(invalid)
            ]
            raise BadInput("\n  ".join(["Bad settings (EXECUTOR_* or executor.toml):", *faults])) from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, OSError) as error:
            raise BadInput(f"executor.toml cannot be read: {error}") from None
        except SettingsError as error:
            raise BadInput(f"Bad settings: {error}") from None

    def as_environment(self) -> dict[str, str]:
        """The variables that give another process these settings."""
        values = {**self.model_dump(exclude_none=True), "health_check": self.health_check.model_dump_json()}
        return {f"EXECUTOR_{name.upper()}": str(value) for name, value in values.items()}


def _check_variables(known: Collection[str], given: Collection[str]) -> None:
    """Other programs set EXECUTOR_* variables too (Jenkins, Kubernetes), so an unknown one is no error."""
    names = {
        name.removeprefix("EXECUTOR_").lower().partition("__")[0]
        for name, value in os.environ.items()
        if name.startswith("EXECUTOR_") and value
    }
    for name in sorted(names - set(known)):
        if name in _RESERVED:
            raise BadInput(
                f"This release does not support EXECUTOR_{name.upper()}, and would not enforce it."
            )
        for meant in set(get_close_matches(name, known, n=1, cutoff=0.7)) - names - set(given):
            log.warning(
                "EXECUTOR_%s is not a setting; did you mean EXECUTOR_%s?", name.upper(), meant.upper()
            )
