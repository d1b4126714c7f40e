"""The fixture, used as a project's own tests use it. They all share one server."""

import shutil
from pathlib import Path

import httpx
import pytest

from threadkeep.testing import ServerRefused, call

DOTENV = """
DATABASE_URL=postgresql://shop:real-password@127.0.0.1:1/shop
THREADKEEP_DIRECT_DATABASE_URL=postgresql://shop:real-password@127.0.0.1:1/shop
OPENAI_API_KEY=real-key
OPENAI_BASE_URL=http://127.0.0.1:1/real
SLACK_URL=json://127.0.0.1:1/real
LANGSMITH_TRACING=true
LANGSMITH_API_KEY=real-key
OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1/real
STRIPE_KEY=real-key
BANK_LOGIN=real-but-not-named-as-a-secret
BANK_KEY=real-key
CHAT_MODEL=gpt-4.1
"""
FINANCE = {"user": "fay", "roles": ["finance"]}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = shutil.copytree(Path(__file__).with_name("project"), tmp_path_factory.mktemp("shop") / "shop")
    (folder / ".env").write_text(DOTENV)
    return folder


@pytest.fixture
def threadkeep(threadkeep, project, monkeypatch):
    monkeypatch.setenv("EXPORTED_TOKEN", "real-key")
    monkeypatch.setenv("THREADKEEP_DATABASE_URL", "postgresql://shop:real-password@127.0.0.1:1/shop")
    threadkeep.serve(project, env={"BANK_KEY": "sandbox"})
    return threadkeep


def probe(threadkeep, what):
    return threadkeep.send({"what": what}, agent="probe")["found"]


def test_only_a_user_with_the_role_can_approve(threadkeep):
    threadkeep.script(call("refund", order="A1", amount=900), "Done.")
    threadkeep.send("Refund A1", agent="shop", user="ann")
    [approval] = threadkeep.waiting()
    assert (approval["requested_by"], approval["required_role"]) == ("ann", "finance")

    with pytest.raises(ServerRefused, match='needs the role "finance"') as refused:
        threadkeep.decide("approve", user="ann")
    assert refused.value.status == 403
    with pytest.raises(ServerRefused):
        threadkeep.decide("approve", user="bob", roles=["sales"])
    assert threadkeep.effects("refund") == []

    assert threadkeep.decide("approve", **FINANCE)["messages"][-1]["content"] == "Done."
    assert threadkeep.effects("refund") == [{"order": "A1", "amount": 900}]
    assert threadkeep.requests[-1]["messages"][-1]["content"] == "Refunded 900."
    with pytest.raises(ServerRefused, match="409"):
        threadkeep.decide("approve", approval, **FINANCE)


def test_a_message_that_waits_behind_an_approval_runs_after_the_decision(threadkeep):
    calls = [call("refund", order=order, amount=900) for order in ("A1", "B2")]
    threadkeep.script(["One moment.", *calls], "One is paid.", "Yes.")
    threadkeep.send("Refund both", agent="shop")
    threadkeep.send("Are you there?", agent="shop")
    with pytest.raises(AssertionError, match="2 approvals are waiting"):
        threadkeep.decide("approve", **FINANCE)
    threadkeep.decide("reject", threadkeep.waiting()[0], **FINANCE)
    assert threadkeep.decide("approve", **FINANCE)["messages"][-1]["content"] == "Yes."
    assert len(threadkeep.effects("refund")) == 1


PIDS = set()


@pytest.mark.parametrize("again", range(2))
def test_a_test_gets_the_same_server_but_sees_nothing_of_the_last(threadkeep, again):
    assert threadkeep.waiting() == []
    threadkeep.script(call("refund", order="A1", amount=5), "Done.", call("refund", order="A1", amount=6))
    threadkeep.send("Refund A1", agent="shop", user="ann")
    threadkeep.send("Refund A1", agent="shop", user="bob")
    assert [one["requested_by"] for one in threadkeep.waiting()] == ["bob"]
    assert threadkeep.effects("refund") == [{"order": "A1", "amount": 5}]
    PIDS.add(probe(threadkeep, "pid"))
    assert len(PIDS) == 1


def test_the_projects_handlers_see_a_users_fields_and_nobody_else_is_let_in(threadkeep):
    with pytest.raises(ServerRefused, match="403"):
        threadkeep.send("Hello", agent="shop", user={"identity": "ann", "plan": "free"})
    with threadkeep.client() as client:
        assert client.get("/approvals").status_code == 200
        guessed = {"x-threadkeep-test-user": 'guess {"identity": "ann"}'}
        assert (
            httpx.get(client.base_url.join("/approvals"), headers=guessed, trust_env=False).status_code == 401
        )


def test_no_value_of_dotenv_and_no_exported_secret_reaches_the_server(threadkeep):
    found = probe(threadkeep, "environment")
    assert [name for name, value in found.items() if "real-" in value or "/real" in value] == []
    assert "dummy" in found["STRIPE_KEY"] and "dummy" in found["DATABASE_URL"]
    assert (found["BANK_KEY"], found["CHAT_MODEL"], found["SHOP_NAME"]) == ("sandbox", "gpt-4.1", "Lamps")
    assert found["LANGSMITH_TRACING"] == found["LANGSMITH_TRACING_V2"] == "false"
    assert not {"THREADKEEP_WORKERS", "OTEL_EXPORTER_OTLP_ENDPOINT"} & found.keys()


def test_the_script_answers_however_the_model_is_made(threadkeep):
    ways = ["init_chat_model", "responses", "own address", "stream", "own class", "raw", "raw stream"]
    for number, way in enumerate([*ways, "cached", "cached"]):
        threadkeep.script(f"Reply {number}.")
        assert probe(threadkeep, way) == f"Reply {number}.", way
    threadkeep.script('{"fair": true}')
    assert probe(threadkeep, "structured") is True
    threadkeep.script('{"fair": false}')
    assert threadkeep.send("Is it?", agent="judge")["structured_response"] == {"fair": False}


def test_a_declared_agent_retries_a_scripted_failure(threadkeep):
    threadkeep.script(503, call("refund", order="A1", amount=5), call("refund", order="A1"), "Done.")
    assert threadkeep.send("Refund A1", agent="declared")["messages"][-1]["content"] == "Done."
    assert threadkeep.effects("refund") == [{"order": "A1", "amount": 5}]


def test_effects_count_once_but_no_call_with_bad_arguments(threadkeep):
    threadkeep.script(call("refund", order="A1"), "Sorry.")
    threadkeep.send("Refund A1", agent="unguarded")
    assert probe(threadkeep, "once") == "sent"
    assert (threadkeep.effects("refund"), threadkeep.effects("mail")) == ([], [{}])
    with pytest.raises(AssertionError, match='Did you mean "refund"'):
        threadkeep.effects("refnud")


def test_what_cannot_be_scripted_fails_even_if_the_project_catches_it(threadkeep):
    with pytest.raises(AssertionError, match="POST /v1/responses, which can't be scripted"):
        probe(threadkeep, "raw responses")
    with pytest.raises(AssertionError, match=r"no reply for the model's request 1.*Hello"):
        threadkeep.send("Hello", agent="declared")


@pytest.mark.filterwarnings("ignore:The project tried to reach")
def test_a_request_to_another_host_is_refused_and_named(threadkeep):
    with pytest.raises(AssertionError, match=r"The run failed.*tried to reach provider.invalid.*NO_PROXY"):
        probe(threadkeep, "outside")


def test_a_mistake_in_the_test_says_what_to_write(threadkeep):
    with pytest.raises(AssertionError, match="The project has shop, unguarded, probe, judge, declared"):
        threadkeep.send("Hello")
    with pytest.raises(ServerRefused, match="404"):
        threadkeep.send("Hello", agent="shpo")
    with pytest.raises(AssertionError, match="0 approvals are waiting"):
        threadkeep.decide("approve")
    with pytest.raises(TypeError, match="is no reply"):
        threadkeep.script({"content": "Hello"})
    with pytest.raises(AssertionError, match="used its server already"):
        threadkeep.serve()


def test_a_crash_after_the_effect_asks_instead_of_paying_again(threadkeep):
    threadkeep.script(call("refund", order="A1", amount=5), "Done.")
    threadkeep.crash(after="refund")
    threadkeep.send("Refund A1", agent="shop")
    assert [one["value"]["type"] for one in threadkeep.waiting()] == ["outcome_unknown"]
    threadkeep.decide("skip", **FINANCE)
    assert len(threadkeep.effects("refund")) == 1


@pytest.mark.long
def test_the_same_crash_pays_twice_without_policies(threadkeep):
    threadkeep.script(call("refund", order="A1", amount=5), "Done.")
    threadkeep.crash(after="refund")
    threadkeep.send("Refund A1", agent="unguarded")
    assert len(threadkeep.effects("refund")) == 2


@pytest.mark.long
def test_a_crash_before_the_effect_counts_none_until_it_is_retried(threadkeep):
    threadkeep.script(call("refund", order="A1", amount=900), "Done.")
    threadkeep.send("Refund A1", agent="shop")
    threadkeep.crash()
    threadkeep.crash(before="refund")
    threadkeep.decide("approve", **FINANCE)
    assert threadkeep.effects("refund") == []
    threadkeep.decide("retry", **FINANCE)
    assert len(threadkeep.effects("refund")) == 1


@pytest.mark.long
def test_a_crash_can_come_in_the_middle_of_a_tool(threadkeep, tmp_path):
    receipt = tmp_path / "receipt"
    threadkeep.script(call("slow_wire", receipt=str(receipt)))
    threadkeep.crash(when=receipt.exists)
    threadkeep.send("Wire it", agent="shop")
    assert threadkeep.waiting()[0]["value"]["type"] == "outcome_unknown"
    assert len(threadkeep.effects("slow_wire")) == 1


@pytest.mark.long
def test_a_test_may_add_to_what_its_conftest_has_served(threadkeep):
    threadkeep.serve(env={"BANK_LOGIN": "of-the-test"})
    assert (
        probe(threadkeep, "environment").items()
        >= {"BANK_KEY": "sandbox", "BANK_LOGIN": "of-the-test"}.items()
    )
