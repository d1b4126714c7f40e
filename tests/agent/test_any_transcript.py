"""Whatever a transcript holds, the request made from it is well formed and fits."""

import asyncio

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from support.model import count_tokens, text_of, violations
from threadkeep.agent.context import Memory, Prompt, fit
from threadkeep.agent.openai_compatible import CompatibleModel
from threadkeep.agent.pairing import exchanges

MODEL = CompatibleModel(model="any", api_key="none", base_url="http://127.0.0.1:1", send_reasoning="always")

texts = st.builds(
    lambda word, times: word * times,
    st.sampled_from(["", " ", "word ", "漢字", "שלום ", '{"k": 1}']),
    st.sampled_from([1, 10, 100, 2000]),
)
contents = texts | st.lists(texts.map(lambda text: {"type": "text", "text": text}), max_size=2)
ids = st.sampled_from(["a", "b", "c", "", "not an id"])
calls = st.fixed_dictionaries(
    {
        "id": ids | st.none(),
        "name": st.sampled_from(["add", "", "bad.name"]),
        "args": st.fixed_dictionaries({"text": texts}),
    }
)
broken_calls = st.fixed_dictionaries({"id": ids | st.none(), "name": st.none(), "args": st.just("{")})
messages = st.one_of(
    st.builds(HumanMessage, contents, name=st.sampled_from([None, "Ann Lee"])),
    st.builds(SystemMessage, texts),
    st.builds(ToolMessage, contents, tool_call_id=ids),
    st.builds(AIMessage, contents),
    st.builds(
        AIMessage,
        contents,
        tool_calls=st.lists(calls, max_size=6),
        invalid_tool_calls=st.lists(broken_calls, max_size=1),
        additional_kwargs=st.fixed_dictionaries({"reasoning_content": texts}),
    ),
)


def body_of(sent):
    return MODEL._get_request_payload(sent)


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
@given(
    batches=st.lists(st.lists(messages, max_size=10), min_size=1, max_size=3),
    limit=st.sampled_from([400, 1000, 5000]),
    dynamic=texts,
    summary=texts,
)
def test_every_request_is_well_formed_fits_and_keeps_what_it_must(batches, limit, dynamic, summary):
    async def summarize(sent):
        assert not list(violations(body_of(sent)))
        assert count_tokens(body_of(sent)) <= limit
        return summary

    transcript, memory = [], Memory()
    prompt = Prompt(SystemMessage("Be careful."), dynamic, notes=[], tool_tokens=0)
    for batch in batches:
        transcript += [m.model_copy(update={"id": f"m{len(transcript) + i}"}) for i, m in enumerate(batch)]
        before = [message.model_dump() for message in transcript]

        view = asyncio.run(fit(exchanges(transcript, "always"), prompt, memory, limit, summarize))

        body, memory = body_of([view.system, *view.messages]), view.memory
        assert not list(violations(body))
        assert count_tokens(body) <= limit and view.size <= limit
        assert text_of(body["messages"][0]).startswith("Be careful.")
        said = "".join(text_of(message) for message in body["messages"] if message["role"] == "user")
        questions = [message.text.strip() for message in transcript if isinstance(message, HumanMessage)]
        assert all(question[:4].strip() in said for question in questions[:1] + questions[-1:])
        assert [message.model_dump() for message in transcript] == before
