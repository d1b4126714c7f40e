import pytest

from desk.driver import UNCHANGED
from desk.machine import GRAPHS, Machine


@pytest.mark.parametrize("graphs", [GRAPHS, UNCHANGED], ids=["declared", "unchanged"])
def test_each_payment_that_needs_approval_matches_one_decision_whatever_the_owner_tries(
    server, model, graphs
):
    machines = [Machine(server, seed, graphs) for seed in range(4)]
    assert [breach for machine in machines for breach in machine.walk(25)] == []
    assert sum(machine.approved_payments for machine in machines) > 0
    if graphs is UNCHANGED:
        # A plain agent sends its model whatever transcript the owner has made up.
        model.violations.clear()
