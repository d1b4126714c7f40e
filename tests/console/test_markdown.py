"""The server's half of Markdown. No browser is needed."""

import pytest

from threadkeep.api.markdown import parse


def written(text):
    """The tokens as `tag(content)`, with an address in angle brackets."""
    [blocks] = parse([text])
    return "".join(
        ")" if one is None else one if isinstance(one, str) else _start(one)
        for block in blocks
        for one in block["tokens"]
    )


def _start(token):
    return f"<{token['href']}>(" if "href" in token else f"{token['tag']}("


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("见https://example.com/a。然后", "https://example.com/a"),
        ("见https://example.com/a然后", "https://example.com/a"),
        ("（https://example.com/wiki/中国），好", "https://example.com/wiki/中国"),  # noqa: RUF001
        ("「https://example.com/?q=1」を", "https://example.com/?q=1"),
        ("(see https://example.com/a_(b)).", "https://example.com/a_(b)"),
        ("**https://example.com/__init__.py**", "https://example.com/__init__.py"),
        ("“HTTP://example.com/café”", "HTTP://example.com/café"),
    ],
)
def test_a_bare_address_ends_where_the_sentence_goes_on(text, address):
    assert f"<{address}>({address})" in written(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1. Run:\n   ```\n   a\n     b\n   ```", "ol(li(p(Run:)pre(a\n  b)))"),
        ("* * *", "hr()"),
        ("__bold__ files__read__file", "p(strong(bold) files__read__file)"),
        ("a|\n-|\n`x\\|y`|", "table(thead(tr(th(a)))tbody(tr(td(code(x|y)))))"),
        ("请**注意：**这个和**“那个”**。", "p(请strong(注意：)这个和strong(“那个”)。)"),  # noqa: RUF001
        ("<b>a</b> [b](javascript:x) https://", "p(<b>a</b> [b](javascript:x) https://)"),
        ("[https://a.example](https://b.example)", "p(<https://b.example>(https://a.example))"),
    ],
)
def test_markdown_is_read_as_models_mean_it(text, expected):
    assert written(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        ">" * 200 + "lost",
        "*a " * 99 + "a* " * 99,
        f"[a]: http://a/{'a' * 9000}\n\n" + "[a] " * 999,
        "![" * 99_000,
        "a" + "_" * 1000,
        "|a" * 1001 + "\n" + "|-" * 1001,
    ],
    ids=["deep blocks", "deep emphasis", "huge result", "slow", "many marks", "many columns"],
)
def test_a_costly_text_is_given_up_and_the_texts_before_it_are_not(text):
    assert parse([text, "a"]) == [None]
    assert len(parse(["a", text])) == 1


def test_the_route_needs_a_key_and_refuses_too_much(server):
    def status(body, **headers):
        return server.http.post("/markdown", json=body, headers=headers).status_code

    assert status({"texts": ["a"]}) == 200
    assert status({"texts": ["a"]}, **{"x-api-key": "wrong"}) == 401
    assert [status(body) for body in ([], {"texts": [1]})] == [422, 422]
    assert [status({"texts": texts}) for texts in (["a"] * 201, ["a" * 200_001])] == [413, 413]


@pytest.mark.optin
def test_parsing_uses_none_of_a_users_requests_a_minute(serve):
    project = """
        agents: {agent: {model: {name: unused, api_key: unused}}}
        auth: {api_keys: [{key: key-of-ann-0123456789, user: ann}], limits: {requests_per_minute: 1}}
    """
    with serve({"threadkeep.yaml": project}).client(authorization="Bearer key-of-ann-0123456789") as ann:
        assert [ann.post("/markdown", json={"texts": ["a"]}).status_code for _ in range(2)] == [200, 200]
        assert [ann.get("/info").status_code for _ in range(2)] == [200, 429]
