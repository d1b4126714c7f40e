"""Which model a call goes to, and OpenTelemetry's name for its provider."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

# Those that LangChain's packages spell in another way.
_BY_PACKAGE = {
    "amazon_bedrock": "aws.bedrock",
    "anthropic-bedrock": "aws.bedrock",
    "anthropic-mantle": "aws.bedrock",
    "openai-mantle": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
# By the end of the host's name, for those that are reached through OpenAI's package.
_BY_HOST = {
    "generativelanguage.googleapis.com": "gcp.gemini",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    "openai.azure.com": "azure.ai.openai",
    "services.ai.azure.com": "azure.ai.inference",
    "api.anthropic.com": "anthropic",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.perplexity.ai": "perplexity",
    "api.x.ai": "x_ai",
    "openrouter.ai": "openrouter",
}


@dataclass(frozen=True)
class ModelName:
    name: str
    provider: str | None = None
    """As LangChain calls it. Any OpenAI-compatible server is `openai`."""
    url: str | None = None

    @classmethod
    def of(cls, serialized: Any, metadata: Mapping[str, Any] | None) -> Self:
        """From what LangChain tells a callback as a call starts."""
        serialized, metadata = serialized or {}, metadata or {}
        name = metadata.get("ls_model_name") or serialized.get("name") or "(unknown)"
        provider, url = metadata.get("ls_provider"), (serialized.get("kwargs") or {}).get("openai_api_base")
        return cls(str(name), provider and str(provider), url and str(url))

    @property
    def conventional_provider(self) -> str | None:
        """LangChain's name stands where the conventions have none."""
        host = urlsplit(self.url or "").hostname or ""
        if host.startswith("bedrock-"):
            return "aws.bedrock"
        by_host = next((name for end, name in _BY_HOST.items() if host.endswith(end)), None)
        return by_host or _BY_PACKAGE.get(self.provider or "", self.provider)
