import pytest

from support.model import Hold, Reply, call
from support.server import run_body, until
from threadkeep.cli.checks import check_all
from threadkeep.settings.env import Settings
from threadkeep.settings.loader import load_project

DOLLAR = (800, 100)


@pytest.fixture(scope="module")
def server(start):
    return start("spend: {usd: 2, within: 1h}")


@pytest.fixture
def ann(server, sign_in):
    return sign_in(server)


def error_of(user, thread):
    return until(lambda: user.get(f"/threads/{thread}")["error"])


@pytest.mark.parametrize("graph", ["everywhere", "catching"])
def test_a_run_stops_at_its_next_model_call_even_if_it_catches_the_refusal(ann, model, graph):
    thread, script = ann.thread(), model.script(then=Reply("ok", usage=DOLLAR))
    ann.create_run(thread, graph, script.prompt)
    assert error_of(ann, thread) == {
        "error": "SpendLimitReached",
        "message": "The run stopped at its user's spending limit of 2 USD within 1h.",
    }
    assert len(script.requests) == ann.get("/usage")[0]["calls"] == 2


def test_past_the_cap_messages_get_429_until_old_calls_leave_the_window(server, ann, sign_in, model):
    thread, script = ann.thread(), model.script(then=Reply("ok", usage=DOLLAR))
    for _ in range(2):
        ann.wait(thread, "agent", script.prompt)
    age = """UPDATE model_calls SET created_at = created_at - %s * interval '1 minute'
             WHERE created_at = (SELECT min(created_at) FROM model_calls WHERE spender = %s)"""
    server.sql(age, [50, ann.name])
    ann.http.delete(f"/threads/{thread}")

    thread, body = ann.thread(), run_body("agent", "more")
    ways = [f"{base}/runs{end}" for base in ("", f"/threads/{thread}") for end in ("", "/wait", "/stream")]
    refusals = [ann.http.post(way, json=body) for way in ways]
    for refusal in refusals:
        assert refusal.status_code == 429 and 500 < int(refusal.headers["retry-after"]) <= 600, refusal.url
        assert "spending limit of 2 USD within 1h. Try again in" in refusal.text
    # The thread protocol puts every refusal in a reply of its own.
    refusal = ann.post(f"/threads/{thread}/commands", {"id": 1, "method": "run.start", "params": body})
    assert refusal["status"] == 429 and 500 < refusal["retry_after"] <= 600
    bob = sign_in(server)
    assert bob.wait(bob.thread(), "agent", "hello")["messages"]

    server.sql(age, [10, ann.name])
    assert ann.wait(thread, "agent", "hello")["messages"]


def test_an_approval_is_answered_past_the_cap_and_its_tool_runs(server, ann, sign_in, model):
    thread, script = ann.thread(), model.script(Reply(calls=[call("pay")], usage=(3000, 0)), "Paid.")
    ann.wait(thread, "agent", script.prompt)
    assert ann.http.post(f"/threads/{thread}/runs", json=run_body("agent", "never mind")).status_code == 429
    assert ann.resume(thread, {"type": "approve"}).status_code != 429
    assert error_of(ann, thread)["error"] == "SpendLimitReached"
    assert ann.messages(thread)[-1]["content"] == "paid" and len(script.requests) == 1


def test_a_model_without_a_price_is_not_called(ann, model):
    thread, script = ann.thread(), model.script("ok")
    ann.create_run(thread, "choosing", script.prompt, config={"configurable": {"model": "nobody-knows"}})
    assert 'price of model "nobody-knows" is unknown' in error_of(ann, thread)["message"]
    assert script.requests == []


@pytest.mark.parametrize(
    ("agent", "limits", "is_fault"),
    [
        ("model: nobody-knows", "spend: {usd: 5, within: 1d}", True),
        ("model: gpt-4o, fallback_model: nobody-knows", "spend: {usd: 5, within: 1d}", True),
        ("model: nobody-knows, usd_budget: 1", "", True),
        ("model: gpt-4o", "spend: {usd: 5, within: 1d}", False),
        ("model: {name: nobody-knows, price: {input: 0, output: 0}}", "spend: {usd: 5, within: 1d}", False),
        ("model: nobody-knows", "", False),
    ],
)
async def test_with_a_limit_in_money_an_unknown_price_is_a_fault_in_check(
    tmp_path, capsys, monkeypatch, agent, limits, is_fault
):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    file = tmp_path / "threadkeep.yaml"
    file.write_text(
        f"agents: {{a: {{{agent}}}}}\nauth: {{api_keys: [{{key: k, user: u}}], limits: {{{limits}}}}}"
    )
    assert await check_all(load_project(file), Settings()) != is_fault
    assert (
        'price of model "nobody-knows" is unknown' in " ".join(capsys.readouterr().out.split())
    ) == is_fault


async def test_check_finds_the_unpriced_model_of_a_plain_graph(tmp_path, capsys):
    (tmp_path / "unpriced_graph.py").write_text(
        "from langchain.agents import create_agent\n"
        "from langchain_openai import ChatOpenAI\n"
        "graph = create_agent(ChatOpenAI(model='nobody-knows', api_key='k'))\n"
    )
    file = tmp_path / "threadkeep.yaml"
    file.write_text(
        "graphs: {g: ./unpriced_graph.py:graph}\n"
        "auth: {api_keys: [{key: k, user: u}], limits: {spend: {usd: 5, within: 1d}}}"
    )
    assert not await check_all(load_project(file), Settings())
    assert 'model "nobody-knows" is unknown. Add it to `prices`' in " ".join(capsys.readouterr().out.split())


@pytest.mark.long
def test_what_is_spent_on_one_replica_stops_runs_and_messages_on_another(server, serve, ann, sign_in, model):
    there, hold = sign_in(serve(like=server), ann.name), Hold(after=0)
    thread, script = there.thread(), model.script(Reply("ok", usage=(1, 1), hold=hold), then="ok")
    there.create_run(thread, "catching", script.prompt)
    hold.wait()
    ann.wait(ann.thread(), "agent", model.script(Reply("ok", usage=(2000, 0))).prompt)
    hold.release()
    assert error_of(there, thread)["error"] == "SpendLimitReached" and len(script.requests) == 1
    assert there.http.post("/runs/wait", json=run_body("agent", "more")).status_code == 429
