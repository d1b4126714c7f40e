from desk.machine import Machine


def test_each_payment_that_needs_approval_matches_one_decision_whatever_the_owner_tries(server):
    machines = [Machine(server, seed) for seed in range(4)]
    assert [breach for machine in machines for breach in machine.walk(25)] == []
    assert sum(machine.approved_payments for machine in machines) > 0
