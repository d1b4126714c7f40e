"""Settings that differ between machines, read from the environment."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from threadkeep.errors import ConfigError
from threadkeep.settings.base import Duration


class Settings(BaseSettings):
    """Each field is the variable `THREADKEEP_<NAME>`, unless it has an alias."""

    model_config = SettingsConfigDict(env_prefix="THREADKEEP_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr | None = Field(None, validation_alias="DATABASE_URL")
    direct_database_url: SecretStr | None = None
    data_dir: Path = Path(".threadkeep")
    pool_size: int = Field(10, ge=2)

    host: str = "127.0.0.1"
    port: int = Field(2024, ge=0, le=65535)
    role: Literal["all", "api", "worker"] = "all"
    workers: int = Field(1, ge=1, le=256)

    allow_no_auth: bool = False
    allowed_hosts: str = ""
    """Separated by commas."""

    log_level: Literal["debug", "info", "warning", "error"] = "info"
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
    max_waiting_runs: int = Field(1000, ge=1)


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
