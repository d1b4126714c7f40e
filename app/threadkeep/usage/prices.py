"""Finds a model's price, in the project file or else in genai-prices, and works out what a call cost."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from threadkeep.settings.prices import Price
from threadkeep.telemetry.providers import ModelName

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, Provider

# They serve models under their makers' names, but not at their makers' prices.
_SELF_HOSTED = ("ollama", "llamacpp", "huggingface")


@dataclass(frozen=True)
class Tokens:
    """The cache's and the audio's are parts of `input` and `output`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """A part of `cache_write`."""
    input_audio: int = 0
    output_audio: int = 0

    @classmethod
    def reported(cls, usage: Mapping[str, Any]) -> "Tokens":
        """From LangChain's `usage_metadata`."""
        details = usage.get("input_token_details") or {}

        def ending(suffix: str) -> int:
            # OpenAI's package puts the service tier in front.
            return sum(_count(count) for name, count in details.items() if name.endswith(suffix))

        total = _count(usage.get("input_tokens"))
        read = min(ending("cache_read"), total)
        # Anthropic's gives the writes by lifetime, in place of their sum or beside it.
        hour = ending("ephemeral_1h_input_tokens")
        written = min(max(ending("cache_creation"), ending("ephemeral_5m_input_tokens") + hour), total - read)
        # Some servers leave reasoning out of the output, and count it only in the total.
        output = max(_count(usage.get("output_tokens")), _count(usage.get("total_tokens")) - total)
        # No provider's package says how much of the audio was cached.
        heard = min(ending("audio"), total - read - written)
        spoken = min(_count((usage.get("output_token_details") or {}).get("audio")), output)
        return cls(total, output, read, written, min(hour, written), heard, spoken)


def _count(value: object) -> int:
    """One absurd figure from a provider must not overflow a column, and fail the run."""
    return min(max(value, 0), 10**12) if isinstance(value, int) else 0


@dataclass(frozen=True)
class PriceList:
    own: Mapping[str, Price]
    """The project file's, by a model's name."""

    def knows(self, model: ModelName) -> bool:
        return model.name in self.own or _listed(model) is not None

    def prepare_for(self, model: ModelName) -> None:
        """Have the public list imported while the provider is answering."""
        if model.name not in self.own:
            _import_in_the_background()

    def usd(self, model: ModelName, tokens: Tokens, reply: Mapping[str, Any]) -> float | None:
        """None if the price is unknown. `reply` is the reply's metadata."""
        # It may name the model behind an alias, a router or an Azure deployment.
        served = str(reply.get("model_name") or reply.get("model") or model.name)
        if price := self.own.get(model.name) or self.own.get(served):
            return _at(price, tokens)
        listed = _listed(ModelName(served, model.provider, model.url)) or _listed(model)
        return listed and _as_listed(*listed, tokens, reply.get("service_tier"))


def _at(price: Price, tokens: Tokens) -> float:
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    fresh = tokens.input - tokens.cache_read - tokens.cache_write
    cached = tokens.cache_read * read + tokens.cache_write * write
    return (fresh * price.input + cached + tokens.output * price.output) / 1e6


def _public_list() -> "DataSnapshot":
    # Here, because the import would add almost half a second to every start.
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


@cache
def _import_in_the_background() -> None:
    threading.Thread(target=_public_list, name="prices").start()


@lru_cache(1024)
def _listed(model: ModelName) -> "tuple[Provider, ModelInfo] | None":
    if model.provider in _SELF_HOSTED:
        return None
    prices, name = _public_list(), model.name.lower().removeprefix("models/")
    package = None if model.provider == "openai" else model.provider
    # The seller goes by the URL, or the package, or else the name: a gateway serves many makers' models.
    for clues in ((None, None, model.url), (None, package, None), (name, None, None)):
        with suppress(LookupError):
            seller = prices.find_provider(*clues)
            info = seller.find_model(name, all_providers=prices.providers)
            return (seller, info) if info and _prices_tokens(info) else None
    return None


def _prices_tokens(info: "ModelInfo") -> bool:
    """The list also has entries with no price, or one by the page or the hour. Those would come to 0."""
    return info.get_prices(datetime.now(UTC)).input_mtok is not None or info.id.endswith(":free")


def _as_listed(provider: "Provider", info: "ModelInfo", tokens: Tokens, tier: object) -> float | None:
    from genai_prices import Usage

    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        cache_write_1h_tokens=tokens.cache_write_1h,
        input_audio_tokens=tokens.input_audio,
        cache_audio_read_tokens=0,
        output_audio_tokens=tokens.output_audio,
    )
    context = {"service_tier": tier} if isinstance(tier, str) else None
    try:
        return float(info.calc_price(usage, provider, price_context=context).total_price)
    except ValueError:  # The price depends on a breakdown that the provider didn't give.
        return None
