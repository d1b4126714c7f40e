from uuid import UUID

from threadkeep.auth.caller import Caller
from threadkeep.service.client_ids import thread_id_for


def test_a_clients_id_finds_the_same_thread_in_every_release():
    assert thread_id_for(Caller(), "chat-1") == UUID("5c44f2e6-796a-5129-bb85-adea8a71dcce")


def test_only_a_uuid_with_hyphens_stands_for_itself():
    given = UUID("0a1b2c3d-0000-4000-8000-000000000001")
    assert thread_id_for(Caller(), str(given).upper()) == given != thread_id_for(Caller(), given.hex)
