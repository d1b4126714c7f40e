from uuid import uuid4

import pytest

from compat.talking import refused
from support.server import until


@pytest.fixture
def top():
    return uuid4().hex


def keys(found):
    return sorted(item["key"] for item in found["items"])


def test_an_item_is_put_read_and_deleted(ann, top):
    ann.store.put_item([top, "a"], "k", {"n": 1})
    item = ann.store.get_item([top, "a"], "k")
    assert (item["namespace"], item["value"]) == ([top, "a"], {"n": 1})
    ann.store.delete_item([top, "a"], "k")
    assert ann.store.get_item([top, "a"], "k") is None


def test_a_filter_compares_numbers_as_numbers(ann, top):
    for n in (2, 9, 10, "text"):
        ann.store.put_item([top], str(n), {"n": n})
    assert keys(ann.store.search_items([top], filter={"n": {"$gte": 9}})) == ["10", "9"]
    assert keys(ann.store.search_items([top], filter={"n": {"$lt": 10}})) == ["2", "9"]


def test_namespaces_are_listed_as_their_user_wrote_them(ann, top):
    for namespace in ([top], [top, "a", "x"], [top, "b", "x"]):
        ann.store.put_item(namespace, "k", {})

    def listed(**options):
        return ann.store.list_namespaces(**options)["namespaces"]

    assert listed(prefix=[top], max_depth=2) == [[top], [top, "a"], [top, "b"]]
    assert listed(prefix=[top], suffix=["b", "*"]) == [[top, "b", "x"]]
    assert listed(suffix=["*", top]) == []


def test_a_prefix_matches_whole_labels_and_has_no_hidden_wildcards(ann, top):
    """This is also what keeps apart two users whose names begin alike."""
    for label in ("a_n", "a_na", "ann"):
        ann.store.put_item([top, label], label, {})
    assert keys(ann.store.search_items([top, "a_n"])) == ["a_n"]
    assert ann.store.list_namespaces(prefix=[top, "a_n"])["namespaces"] == [[top, "a_n"]]


def test_each_user_has_their_own_items_under_the_same_names(ann, bob, top):
    ann.store.put_item([top], "k", {"of": "ann"})
    assert bob.store.get_item([top], "k") is None
    assert top not in str([bob.store.search_items([]), bob.store.list_namespaces(prefix=["*"])])
    bob.store.put_item([top], "k", {"of": "bob"})
    bob.store.delete_item([top], "k")
    assert ann.store.get_item([top], "k")["value"] == {"of": "ann"}


def test_only_an_admin_can_name_another_users_items(ann, bob, root, top):
    ann.store.put_item([top], "k", {})
    assert root.store.get_item(["user:ann@example%2Ecom", top], "k")
    assert bob.store.get_item(["user:ann@example%2Ecom", top], "k") is None


def test_a_graph_reaches_the_items_of_the_user_it_runs_for(ann, bob, top):
    ann.runs.wait(None, "memory", input={"namespace": [top], "put": {"likes": "tea"}})
    assert ann.store.get_item([top], "note")["value"] == {"likes": "tea"}
    assert ann.runs.wait(None, "memory", input={"namespace": [top]})["found"] == [{"likes": "tea"}]
    assert bob.runs.wait(None, "memory", input={"namespace": [top]})["found"] == []


def test_everyone_reads_shared_items_and_only_graphs_and_admins_write_them(ann, bob, root, top):
    ann.runs.wait(None, "memory", input={"namespace": ["shared", top], "put": {}})
    root.store.put_item(["shared", top], "faq", {})
    assert keys(bob.store.search_items(["shared", top])) == ["faq", "note"]
    with refused(403):
        bob.store.put_item(["shared", top], "faq", {})
    with refused(403):
        bob.store.delete_item(["shared", top], "faq")


def test_reading_an_item_renews_its_time_and_an_expired_one_is_deleted(server, ann, top):
    ann.store.put_item([top], "kept", {}, ttl=0.4)
    expiry = "SELECT expires_at FROM store WHERE key = 'kept' AND prefix LIKE %s"
    before = server.sql(expiry, [f"%{top}"])
    ann.store.get_item([top], "kept")
    assert server.sql(expiry, [f"%{top}"]) > before

    ann.store.put_item([top], "gone", {}, ttl=0.001)
    until(lambda: server.sql("SELECT key FROM store WHERE prefix LIKE %s", [f"%{top}"]) == [("kept",)])
