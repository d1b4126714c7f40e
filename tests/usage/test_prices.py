import pytest

from threadkeep.settings.prices import Price
from threadkeep.telemetry.providers import ModelName
from threadkeep.usage.prices import PriceList, Tokens
from threadkeep.usage.totals import added_up

TOKENS = {"input_tokens": 100_000, "output_tokens": 10_000}


def usd(model, reply=None, own=None, **details):
    tokens = Tokens.reported({**TOKENS, "input_token_details": details})
    return PriceList(own or {}).usd(model, tokens, reply or {})


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (ModelName("gpt-4o", "azure"), 0.35),
        (ModelName("claude-sonnet-4-5", "anthropic"), 0.45),
        (ModelName("claude-sonnet-4-5", "openai", "https://gateway.example.com"), 0.45),
        (ModelName("anthropic/claude-sonnet-4.5", "openai", "https://openrouter.ai/api/v1"), 0.45),
        (ModelName("global.anthropic.claude-sonnet-4-5-20250929-v1:0", "amazon_bedrock"), 0.45),
        (ModelName("models/gemini-2.5-flash", "google_genai"), 0.055),
        (ModelName("deepseek-r1", "ollama"), None),
        (ModelName("my-deployment", "azure"), None),
        (ModelName("mistral-ocr-2505", "mistral"), None),
    ],
)
def test_a_public_price_goes_by_the_seller(model, expected):
    assert usd(model) == pytest.approx(expected)


def test_the_reply_may_name_the_model_behind_a_deployment_and_the_project_file_wins():
    model, reply = ModelName("my-deployment", "azure"), {"model_name": "gpt-4o-2024-08-06"}
    assert usd(model, reply) == pytest.approx(0.35)
    assert usd(model, reply, {"my-deployment": Price(input=1, output=0)}) == pytest.approx(0.1)


def test_the_cache_is_priced_in_each_packages_spelling():
    claude = ModelName("claude-sonnet-4-5", "anthropic")
    assert usd(claude, cache_read=100_000) == pytest.approx(0.03 + 0.15)
    assert usd(claude, cache_creation=100_000) == pytest.approx(0.375 + 0.15)
    assert usd(claude, cache_creation=0, ephemeral_5m_input_tokens=100_000) == pytest.approx(0.375 + 0.15)
    assert usd(claude, cache_creation=0, ephemeral_1h_input_tokens=100_000) == pytest.approx(0.6 + 0.15)
    gpt = ModelName("gpt-5", "openai")
    flex = usd(gpt, {"service_tier": "flex"}, flex_cache_read=100_000)
    assert flex == pytest.approx(usd(gpt, cache_read=100_000) / 2)


@pytest.mark.parametrize("cached", [-5, None, "many", 10**30])
def test_a_providers_absurd_figure_still_gives_a_cost(cached):
    assert 0.2 < usd(ModelName("gpt-4o"), cache_read=cached) <= 0.35


def test_a_thread_with_tokens_from_before_costs_were_counted_has_an_unknown_cost():
    tokens = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    total = added_up([tokens, {**tokens, "usd": 0.5}])
    assert (total["total_tokens"], total["usd"], total["priced_usd"]) == (4, None, 0.5)


def test_reasoning_that_only_the_total_includes_is_output():
    # As Gemini's OpenAI-compatible URL and xAI report it.
    tokens = Tokens.reported({"input_tokens": 15, "output_tokens": 20, "total_tokens": 935})
    assert (tokens.input, tokens.output) == (15, 920)
