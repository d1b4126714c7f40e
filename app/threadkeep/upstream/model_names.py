"""How a chat model describes itself to callbacks."""

from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel


def as_told_to_callbacks(model: BaseChatModel) -> tuple[Any, Mapping[str, Any]]:
    """The `serialized` and `metadata` of `on_chat_model_start`."""
    return model._serialized, {**model._get_ls_params(), **(model.metadata or {})}
