"""What counts as a secret among a caller's settings."""

import re
from contextvars import Context

import pytest
from pydantic import TypeAdapter, ValidationError

from threadkeep.secrets import hide_in_this_context, scrubbed, secrets_in, without_secrets

JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbm4ifQ.c2lnbmVkLWJ5LW5vYm9keQ"
SECRET_NAMES = """
    api_key apiKey APIKEY x-api-key api_keys api_key_2 stripe_key jwt userJwt id_token accesstoken bearer
    passphrase db_pwd db_pass github_pat private_key client_secret cookies credentials sentry_dsn
    access_token_v2 pwd
"""
HARMLESS_NAMES = """
    sort_key sortKey primary_key partition_key cache_key output_key page_token max_tokens monkey author
    first_pass session_id jwt_issuer key1 key_2 token_0 file_pat api_key_header tenant_key
"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_a_setting_with_a_secrets_name_is_left_out_at_any_depth(name):
    assert without_secrets({name: "created_at", "more": [{name: 7}]}) == {"more": [{}]}


@pytest.mark.parametrize("name", HARMLESS_NAMES.split())
def test_a_setting_that_is_only_named_like_a_secret_stays(name):
    assert without_secrets({name: "created_at"}) == {name: "created_at"}


@pytest.mark.parametrize(
    "value",
    [
        JWT,
        [JWT],
        "Bearer 0123456789",
        "postgresql+psycopg://ann:hunter2@db/shop",
        "https://crm.example/v1?page=2&access_token=hunter2",
        "host=db password=hunter2",
        "-----BEGIN RSA PRIVATE KEY-----\nabc",
        "sk-0123456789abcdefghijklmn",
    ],
)
def test_a_credential_is_left_out_whatever_its_name(value):
    assert without_secrets({"setting": value}) == {}


def test_the_value_decides_where_the_name_cannot():
    kept = {
        "use_auth": True,
        "pwd": "/home/ann",
        "prompt": "Log in at https://ann:demo@shop.example first.",
        "next": "https://shop.example/orders?page_token=abc123",
        "course": "sk-learn-tutorial-2024-edition",
    }
    assert without_secrets({**kept, "primary_key": "aB3" * 20, "routing_key": "0123abcd" * 4}) == kept


def test_only_what_is_surely_a_secret_is_masked_in_a_threads_data():
    given = {"auth": {"org": "acme-corp-42"}, "shop_key": "berlin-0042", "password": "correct_horse"}
    assert set(secrets_in({**given, "crm_key": "0123abcd" * 4}, surely=True)) == {
        "correct_horse",
        "0123abcd" * 4,
    }


def test_a_secret_that_pydantic_has_shortened_is_hidden():
    def shown():
        hide_in_this_context(given := {"api_key": "0123456789" * 4, "otp": 987654})
        with pytest.raises(ValidationError) as refusal:
            TypeAdapter(int).validate_python(given)
        return scrubbed(f"{refusal.value} 987654")

    assert not re.search(r"\d{5}", Context().run(shown))


def test_all_that_lies_below_a_secrets_name_is_hidden_in_text():
    def shown():
        hide_in_this_context({"credentials": {"pin": "of-the-caller"}, "db": "redis://:hunter2@cache"})
        return scrubbed(f"of-the-caller, hunter2 and {JWT} at cache")

    assert Context().run(shown) == "***, *** and *** at cache"


@pytest.mark.parametrize("password", ["geheimes-Paßwort", "hunter#22", "пароль-базы"])
def test_a_urls_password_is_hidden_though_it_isnt_percent_encoded(password):
    url = f"postgresql://jörg:{password}@db/shop"
    assert scrubbed(f"can't reach {url}") == "can't reach postgresql://jörg:***@db/shop"
    assert set(secrets_in({"url": url})) == {password} and without_secrets({"url": url}) == {}
