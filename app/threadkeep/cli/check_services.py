"""Checks of what a project needs from outside: its models and its database."""

import json
import re

import openai
import psycopg
from pydantic import SecretStr

from threadkeep.agent.models import load_model
from threadkeep.agent.openai_compatible import CompatibleModel
from threadkeep.cli.report import Report
from threadkeep.db.migrate import current_revision, known_revisions
from threadkeep.db.url import connect_options, reachable
from threadkeep.errors import ConfigError, StartupError
from threadkeep.settings.agents import AgentConfig, ModelConfig
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project

_SECONDS_TO_ANSWER = 5
_STAND_IN = ModelConfig(name="stand-in", api_key=SecretStr("unused"))


async def check_models(name: str, project: Project, report: Report) -> AgentConfig:
    """The agent, with a stand-in for any model that can't be set up, so that the rest can be checked."""
    agent = project.agents[name]
    for key, config in (("model", agent.model), ("fallback_model", agent.fallback_model)):
        if config is None:
            continue
        try:
            model = load_model(config, project, ("agents", name, key))
        except ConfigError as error:
            # Providers have no common exception for it.
            lacks_key = (
                config.name and not config.api_key and re.search(r"(?i)(\b|_)key\b|credentials", str(error))
            )
            (report.warn if lacks_key else report.fault)(str(error))
            agent = agent.model_copy(update={key: _STAND_IN})
            continue
        if config.name and isinstance(model, CompatibleModel) and model.openai_api_base:
            await _ask_for_models(model, report)
        else:
            report.ok(f'model "{config.name or config.object}" is set up (not called)')
    return agent


async def _ask_for_models(model: CompatibleModel, report: Report) -> None:
    """Listing models costs no tokens."""
    client = model.root_async_client.with_options(timeout=_SECONDS_TO_ANSWER)
    subject = f'model "{model.model_name}" at {client.base_url.netloc.decode()}'
    try:
        listed = _names_in((await client.models.with_raw_response.list()).content)
    except openai.APIConnectionError:
        report.warn(f"{subject} doesn't answer. Start it, or correct base_url.")
        return
    except openai.APIStatusError as error:
        if error.status_code in (401, 403):
            report.warn(f"{subject} refuses the key ({error.status_code})")
            return
        listed = []  # Not every server lists its models.
    if listed and not {model.model_name, f"{model.model_name}:latest"} & set(listed):
        # Only a warning: some servers answer to any name.
        report.warn(f"{subject} is not among the models that the server lists: {', '.join(listed[:10])}")
    else:
        report.ok(f"{subject} answers")


def _names_in(listing: bytes) -> list[str]:
    try:
        return [str(one["id"]) for one in json.loads(listing)["data"]]
    except (ValueError, LookupError, TypeError):
        return []


def check_database(settings: Settings, report: Report) -> None:
    if settings.database_url is None:
        report.ok(f"database: DATABASE_URL is not set, so serve runs a private one in {settings.data_dir}")
        return
    try:
        url = reachable(settings.database_url.get_secret_value(), "DATABASE_URL")
        with psycopg.connect(**connect_options(url)) as conn:
            subject = f"database: PostgreSQL {conn.info.server_version // 10_000} at {conn.info.host}"
            encoding = conn.info.parameter_status("server_encoding")
            revision = current_revision(conn)
    except (StartupError, psycopg.Error) as error:
        report.fault(str(error))
        return
    known = known_revisions()
    if encoding != "UTF8":
        report.fault(f"{subject} has the encoding {encoding}. Create a database with ENCODING 'UTF8'.")
    elif revision == known[-1]:
        report.ok(f"{subject}, with current tables")
    elif revision is None or revision in known:
        report.ok(f"{subject}; serve or migrate will bring its tables up to date")
    else:
        report.fault(f"{subject} has schema {revision}, from a newer Threadkeep. Upgrade Threadkeep.")
