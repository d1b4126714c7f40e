"""Environment variables for running a project as a replay or a test does: without traces or model keys."""

from importlib.util import find_spec

NO_TRACES = {
    # LangSmith takes the first of these that is set, and a project's code usually sets a later one.
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING": "false",
    "LANGFUSE_TRACING_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
}

_KEYS = {
    "langchain_anthropic": "ANTHROPIC_API_KEY",
    "langchain_cohere": "COHERE_API_KEY",
    "langchain_deepseek": "DEEPSEEK_API_KEY",
    "langchain_fireworks": "FIREWORKS_API_KEY",
    "langchain_google_genai": "GOOGLE_API_KEY",
    "langchain_groq": "GROQ_API_KEY",
    "langchain_mistralai": "MISTRAL_API_KEY",
    "langchain_openai": "OPENAI_API_KEY",  # Azure's class takes it too.
    "langchain_openrouter": "OPENROUTER_API_KEY",
    "langchain_together": "TOGETHER_API_KEY",
    "langchain_xai": "XAI_API_KEY",
}


def model_key_names() -> list[str]:
    """The variables without which a model's class refuses to be made, even if it is never called.

    Only of installed providers, since a project may choose its provider by the keys that it finds.
    """
    return [name for package, name in _KEYS.items() if find_spec(package)]
