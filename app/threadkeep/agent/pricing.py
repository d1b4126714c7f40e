"""The prices of a declared agent's models."""

from collections.abc import Mapping

from langchain_core.language_models import BaseChatModel

from threadkeep.settings.prices import Price
from threadkeep.settings.project import Project
from threadkeep.telemetry.providers import ModelName
from threadkeep.upstream.model_names import as_told_to_callbacks
from threadkeep.usage.prices import PriceList


def prices_of(agent: str, project: Project, models: Mapping[str, BaseChatModel | None]) -> dict[str, Price]:
    """Those that its entry gives, by the name that each model reports. `models` are by their key there.

    Raises ConfigError if a limit in money would have to count a model whose price is unknown.
    """
    config, own = project.agents[agent], {}
    has_cap = project.auth is not None and project.auth.limits.spend is not None
    limit = "auth.limits.spend" if has_cap else config.usd_budget and "usd_budget"
    for key, model in models.items():
        if model is None:
            continue
        entry, name = getattr(config, key), ModelName.of(*as_told_to_callbacks(model))
        if price := entry.price or project.prices.get(entry.name):
            own[name.name] = price
            continue
        # Without a key, `check` has only a stand-in for the model.
        written = ModelName(entry.name, entry.provider, entry.base_url) if entry.name else name
        if limit and not any(map(PriceList(project.prices).knows, (name, written))):
            raise project.error(
                ("agents", agent, key),
                f'the price of model "{written.name}" is unknown, so {limit} can\'t count it. '
                "Give the model a price in USD per million tokens, as price: {input: 2.5, output: 10}",
            )
    return own
