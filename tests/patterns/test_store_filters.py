import pytest

ITEMS = {
    "ann": {"who": {"name": "ann", "age": 10, "home": {"town": "Oslo"}, "tags": ["a"]}},
    "bob": {"who": {"name": "bob", "age": 9, "it's %s": 1}},
    "blank": {"who": {"age": 0}},
}


@pytest.fixture(scope="module")
def search(server, client):
    for key, value in ITEMS.items():
        client.store.put_item(["filters", "people"], key, value)
    for key, value in {"number": {"who": 3}, "nobody": {}}.items():
        client.store.put_item(["filters", "odd"], key, value)
    return lambda wanted: server.http.post(
        "/store/items/search", json={"namespace_prefix": ["filters"], "filter": wanted}
    )


@pytest.mark.parametrize(
    ("who", "keys"),
    [
        ({"name": "ann"}, ["ann"]),
        ({"name": "ann", "age": 9}, []),
        ({"home": {"town": "Oslo"}}, ["ann"]),
        ({"home": {}}, ["ann"]),
        ({"tags": ["a"]}, ["ann"]),
        ({"it's %s": 1}, ["bob"]),
        ({"age": {"$gt": 9}}, ["ann"]),
        ({"age": {"$gte": 1, "$lt": 10}}, ["bob"]),
        ({"name": {"$ne": "ann"}}, ["blank", "bob"]),
        ({"name": None}, ["blank"]),
        ({"$eq": {"age": 0}}, ["blank"]),
    ],
)
def test_a_filter_may_name_fields_inside_a_field(search, who, keys):
    assert sorted(item["key"] for item in search({"who": who}).json()["items"]) == keys


def test_a_nested_filter_with_an_unknown_operator_or_no_end_is_refused(search, threadkeep_only):
    deep = 1
    for _ in range(40):
        deep = {"a": deep}
    for wanted, cause in (({"who": {"age": {"$near": 1}}}, "$near"), (deep, "levels deep")):
        response = search(wanted)
        assert response.status_code == 422 and cause in response.json()["message"]
