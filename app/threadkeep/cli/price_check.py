"""Finds, for `check`, the models that a project's own code makes and that its cap couldn't count."""

import gc
from collections.abc import Collection

from langchain_core.language_models import BaseChatModel

from threadkeep.settings.project import Project
from threadkeep.telemetry.providers import ModelName
from threadkeep.upstream.model_names import as_told_to_callbacks
from threadkeep.usage.prices import PriceList


def live_models(project: Project) -> list[BaseChatModel]:
    """All in the process, since a graph may keep one anywhere. None without a cap."""
    if project.auth is None or project.auth.limits.spend is None:
        return []
    # Not isinstance(), which would wake every lazy proxy.
    return [one for one in gc.get_objects() if BaseChatModel in type(one).__mro__]


def price_faults(project: Project, others: Collection[BaseChatModel]) -> list[str]:
    """`others` are the live models that aren't the graphs' own."""
    own = [model for model in live_models(project) if not any(model is other for other in others)]
    names = {ModelName.of(*as_told_to_callbacks(model)) for model in own}
    unknown = sorted({one.name for one in names if not PriceList(project.prices).knows(one)})
    advice = "Add it to `prices`, in USD per million tokens, as {input: 2.5, output: 10}"
    return [
        str(project.error(("auth", "limits", "spend"), f'the price of model "{name}" is unknown. {advice}'))
        for name in unknown
    ]
