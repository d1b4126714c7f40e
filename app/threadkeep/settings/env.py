"""Settings that differ between machines, read from the environment."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, HttpUrl, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from threadkeep.errors import ConfigError
from threadkeep.settings.base import Duration

_PRIVATE = "private"
_OTHER_SERVERS_DATABASES = ("DATABASE_URI", "POSTGRES_URI", "POSTGRES_URI_CUSTOM")
_DEFAULT_PORT = 2024


def is_injected_port(value: object) -> bool:
    """Kubernetes gives every pod THREADKEEP_PORT=tcp://host:port once there is a service of that name."""
    return isinstance(value, str) and value.startswith("tcp://")


class Settings(BaseSettings):
    """Each field is the variable `THREADKEEP_<NAME>`, unless it has an alias."""

    model_config = SettingsConfigDict(env_prefix="THREADKEEP_", env_ignore_empty=True, frozen=True)

    own_database_url: SecretStr | None = Field(None, validation_alias="THREADKEEP_DATABASE_URL")
    common_database_url: SecretStr | None = Field(None, validation_alias="DATABASE_URL")
    direct_database_url: SecretStr | None = None
    data_dir: Path = Path(".threadkeep")
    pool_size: int = Field(10, ge=2)

    host: str = "127.0.0.1"
    port: int = Field(_DEFAULT_PORT, ge=0, le=65535)
    public_url: HttpUrl | None = None
    role: Literal["all", "api", "worker"] = "all"
    workers: int = Field(1, ge=1, le=256)

    allow_no_auth: bool = False
    allowed_hosts: str = ""
    """Separated by commas."""

    log_level: Literal["debug", "info", "warning", "error", "critical"] = "info"
    log_contents: bool = False
    tool_stats_retention: Duration = 30 * 86400

    max_active_runs: int = Field(1000, ge=1)
    max_attempts: int = Field(4, ge=1)
    run_timeout: Duration = 3600
    lease: Duration = 5
    max_blocked: Duration = 60
    drain_timeout: Duration = 20

    stream_heartbeat: Duration = 10
    event_retention: Duration = 86400
    sweep_interval: Duration = 60

    max_body_bytes: int = Field(32 * 2**20, ge=1024)
    max_body_values: int = Field(2_000_000, ge=1000)
    search_timeout: Duration = 60
    max_streams: int = Field(20_000, ge=1)
    max_waiting_runs: int = Field(1000, ge=1)

    @field_validator("port", mode="before")
    @classmethod
    def _unless_injected(cls, value: Any) -> Any:
        return _DEFAULT_PORT if is_injected_port(value) else value

    @field_validator("log_level", "role", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        word = str(value).strip().lower()
        return "warning" if word == "warn" else word

    @property
    def database_variable(self) -> str:
        """The name of the variable that chooses the database."""
        return "DATABASE_URL" if self.own_database_url is None else "THREADKEEP_DATABASE_URL"

    @property
    def database_url(self) -> SecretStr | None:
        """None for the private cluster."""
        if self.own_database_url is None:
            return self.common_database_url
        return None if self.own_database_url.get_secret_value().lower() == _PRIVATE else self.own_database_url

    def warnings(self) -> list[str]:
        """About variables that are set, and have no effect."""
        url = self.database_url
        in_use = f"the database of {self.database_variable}" if url else f"a private one in {self.data_dir}"
        found = [
            f"{name} is set, but Threadkeep doesn't use that database. It uses {in_use}. "
            "THREADKEEP_DATABASE_URL names another."
            for name in _OTHER_SERVERS_DATABASES
            if os.environ.get(name) and SecretStr(os.environ[name]) != url
        ]
        if is_injected_port(os.environ.get("THREADKEEP_PORT")) and self.port == _DEFAULT_PORT:
            found.append(
                "THREADKEEP_PORT holds an address, as Kubernetes sets it for a service called threadkeep. "
                f"It is ignored, and the port is {self.port}."
            )
        return found


def read_settings(**flags: object) -> Settings:
    """Read the environment. Command-line flags that were given win over it."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            name = str(problem["loc"][0])
            source = f"--{name}" if flags.get(name) is not None else f"THREADKEEP_{name.upper()}"
            problems.append(f"{source}: {problem['msg'].removeprefix('Value error, ')}")
        raise ConfigError("\n".join(problems)) from None
