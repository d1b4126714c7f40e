"""The keys at `auth.jwt.jwks_url`, while their issuer rotates them, fails or answers nonsense."""

import asyncio
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from support.receiver import Receiver
from threadkeep.auth import jwks
from threadkeep.auth.authentication import Jwts
from threadkeep.errors import Unauthenticated, Unavailable
from threadkeep.settings.access import JwtConfig

KEY = ec.generate_private_key(ec.SECP256R1())


def published(*ids):
    public = jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
    return json.dumps({"keys": [{**public, "kid": one} for one in ids]})


@pytest.fixture(scope="module")
def issuer():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def user_of(issuer):
    issuer.body, issuer.statuses, issuer.requests = published("one"), {}, []
    tokens = Jwts(JwtConfig(jwks_url=f"{issuer.url}/jwks"))

    async def user_of(key_id):
        token = jwt.encode({"sub": "jo", "exp": time.time() + 600}, KEY, "ES256", headers={"kid": key_id})
        return (await tokens.caller(token)).name

    return user_of


async def test_requests_that_wait_share_one_fetch_and_unknown_keys_cost_few(issuer, user_of):
    assert await asyncio.gather(*(user_of("one") for _ in range(50))) == ["jo"] * 50
    assert len(issuer.requests) == 1
    for number in range(50):
        with pytest.raises(Unauthenticated):
            await user_of(f"made-up-{number}")
    assert len(issuer.requests) < 10


async def test_a_new_key_is_found_at_once_and_a_withdrawn_one_stops_working(issuer, user_of, monkeypatch):
    await user_of("one")
    issuer.body = published("one", "two")
    assert await user_of("two") == "jo"
    issuer.body = published()
    monkeypatch.setattr(jwks, "_FRESH_SECONDS", 0)
    with pytest.raises(Unauthenticated):
        await user_of("one")


async def test_known_keys_work_while_the_issuer_is_down_but_not_for_ever(issuer, user_of, monkeypatch):
    await user_of("one")
    issuer.statuses["/jwks"] = [502] * 10
    monkeypatch.setattr(jwks, "_FRESH_SECONDS", 0)
    assert [await user_of("one") for _ in range(5)] == ["jo"] * 5
    with pytest.raises(Unavailable, match="status 502"):
        await user_of("two")
    monkeypatch.setattr(jwks, "_TRUSTED_SECONDS", 0)
    with pytest.raises(Unavailable):
        await user_of("one")


@pytest.mark.parametrize("body", ["<html>Sign in</html>", "", "[]", "{}", '{"keys": 1}', '{"keys": [1]}'])
async def test_a_reply_that_is_no_key_set_is_named_as_the_cause(issuer, user_of, body):
    issuer.body = body
    with pytest.raises(Unavailable, match=r"jwks_url.*not JSON with a list"):
        await user_of("one")
