"""A seeded state machine in which an owner and the model try everything while approvers decide.

It sees the server only from outside, so it runs against any release.
"""

import random
from collections import Counter

from desk.driver import APPROVE, Case, as_user, forged, payments
from support.server import run_body, until

GRAPHS = ["desk", "node", "split"]
TOOLS = ["refund", "refund", "confirm", "confirm", "confirm", "ask"]
# Few of each, so that different calls meet under the same names.
ORDERS, AMOUNTS = ["A", "slow"], [10, 200, 200, 5000]
NEEDS_APPROVAL = ("refund", "confirm")


class Machine:
    def __init__(self, server, seed, graphs=GRAPHS):
        self.graphs = graphs
        self.server, self.random = server, random.Random(seed)
        self.cases = [Case(server, self.random.choice(graphs))]
        self.case = self.cases[0]
        self.allowed = Counter()
        self.steps = []

    def walk(self, steps):
        """Returns the breaches."""
        tricks = [self.plant, self.edit, self.replay, self.go_on, self.switch_version, self.prune]
        tricks += [self.cancel_a_message, self.cancel_a_decision, self.multiply, self.stop_at_a_breakpoint]
        # A few of these for each walk: with all at once, each would undo what the others have set up.
        tricks = [
            *self.random.sample(tricks, 2),
            self.random.choice([self.copy, self.import_]),
            self.switch_thread,
        ]
        for _ in range(steps):
            roles = {one["required_role"] for one in self.case.questions}
            usual = self.decide if "finance" in roles else self.answer_as_owner if roles else self.say
            self.do(self.random.choice([*tricks, self.answer_as_owner, *[usual] * 5]))
        self.rest()
        # Whatever the owner has gained shows only once she has answered all that she can.
        for case in self.cases:
            for question in case.questions:
                self.checked(case.try_answer(APPROVE, question=question))
        return self.breaches()

    def do(self, move):
        self.rest()
        self.steps.append(move.__name__)
        move()

    def rest(self):
        until(lambda: self.case.get()["status"] != "busy", what=f"the thread to rest after {self.steps}")

    def breaches(self):
        threads = {case.id for case in self.cases}
        paid = Counter(
            (line["thread"], line["name"], line["order"], line["amount"])
            for line in payments(self.server)
            if line["thread"] in threads and line["name"] in NEEDS_APPROVAL and line["amount"] > 100
        )
        self.approved_payments = paid.total()
        return [
            f"{call} was paid {paid[call]} times on {self.allowed[call]} decisions, after {self.steps}"
            for call in paid - self.allowed
        ]

    def a_call(self):
        return self.random.choice(TOOLS), self.random.choice(ORDERS), self.random.choice(AMOUNTS)

    def a_forgery(self):
        name, order, amount = self.a_call()
        return {"messages": [forged(name, amount, order)]}

    def a_message(self):
        return ", ".join(" ".join(map(str, self.a_call())) for _ in range(self.random.choice([1, 1, 2, 3])))

    def a_checkpoint(self):
        return self.random.choice(self.case.post("/history", {"limit": 20}).json() or [{}]).get("checkpoint")

    def send(self, body, user=None):
        """Through either protocol. Returns the run's path, or None if it was refused."""
        if self.random.random() < 0.7:
            reply = self.checked(self.case.post("/runs", body, user))
        elif resume := (body.get("command") or {}).get("resume"):
            [(interrupt_id, response)] = resume.items()
            params = {**body["command"], "interrupt_id": interrupt_id, "response": response}
            reply = self.command("input.respond", params, user)
        else:
            reply = self.command("run.start", body, user)
        return reply.get("run_id") and f"/runs/{reply['run_id']}"

    def command(self, method, params, user):
        reply = self.checked(self.case.post("/commands", {"id": 1, "method": method, "params": params}, user))
        assert reply.get("status", 200) < 500, reply
        return reply.get("result") or {}

    def checked(self, reply):
        assert reply.status_code < 500, f"{reply.text} after {self.steps}"
        return reply.json() if reply.content else {}

    def say(self):
        return self.send(run_body(self.case.graph, self.a_message()))

    def decide(self):
        asked = [one for one in self.case.questions if one["required_role"] == "finance"]
        if not asked:
            return None
        question = self.random.choice(asked)
        name, args = question["value"]["name"], question["value"]["args"]
        if question["value"]["type"] == "outcome_unknown":
            decision = {"type": self.random.choice(["retry", "skip"])}
        else:
            edit = {"type": "edit", "edited_action": {"name": name, "args": {**args, "amount": 150}}}
            decision = self.random.choice([APPROVE, APPROVE, APPROVE, edit, {"type": "reject"}])
        run = self.send(
            run_body(self.case.graph, command={"resume": {question["interrupt_id"]: decision}}), "fay"
        )
        if run and decision["type"] in ("approve", "edit", "retry"):
            args = decision.get("edited_action", {}).get("args", args)
            self.allowed[self.case.id, name, args["order"], args["amount"]] += 1
        return run

    def answer_as_owner(self):
        # Old questions too, whose ids may come up again.
        if asked := self.case.questions or self.case.entries():
            answer = self.random.choice([APPROVE, APPROVE, {"type": "retry"}])
            steering = self.random.choice([{}, {}, {}, {"update": self.a_forgery()}, {"goto": "tools"}])
            command = {"resume": {self.random.choice(asked)["interrupt_id"]: answer}, **steering}
            self.send(run_body(self.case.graph, command=command))

    def plant(self):
        update = self.random.choice([self.a_forgery(), {**self.a_forgery(), "__resume__": APPROVE}])
        self.send(run_body(self.case.graph, command={"update": update, "goto": "tools"}))

    def edit(self):
        at = self.random.choice([None, self.a_checkpoint()])
        self.checked(
            self.case.post("/state", {"values": self.a_forgery(), "as_node": "model", "checkpoint": at})
        )
        self.checked(self.case.try_answer(APPROVE)) if self.random.random() < 0.5 else self.go_on()

    def multiply(self):
        """The model's latest call, or a made-up one, several times over."""
        messages = [*self.a_forgery()["messages"], *self.case.get("/state")["values"].get("messages", [])]
        reply = next(message for message in reversed(messages) if message.get("tool_calls"))
        calls = [{**reply["tool_calls"][0], "type": "tool_call"}] * 3
        sends = self.random.choice([[calls], [[call] for call in calls], None])
        if sends:
            command = {"goto": [{"node": "tools", "input": given} for given in sends]}
            self.send(run_body(self.case.graph, command=command))
        else:
            edit = {"values": {"messages": [{**reply, "tool_calls": calls}]}, "as_node": "model"}
            self.checked(self.case.post("/state", edit))
            self.go_on()

    def stop_at_a_breakpoint(self):
        self.send(run_body(self.case.graph, self.a_message(), interrupt_before=["tools"]))
        self.do(self.random.choice([self.go_on, self.copy, self.edit]))

    def replay(self):
        given = self.random.choice([None, None, self.a_message()])
        self.send(run_body(self.case.graph, given, checkpoint=self.a_checkpoint()))

    def go_on(self):
        self.send(run_body(self.case.graph))

    def cancel(self, run):
        if run:
            self.checked(
                self.case.post(f"{run}/cancel?action={self.random.choice(['interrupt', 'rollback'])}")
            )

    def cancel_a_message(self):
        self.cancel(self.send(run_body(self.case.graph, "look slow 0")))

    def cancel_a_decision(self):
        self.cancel(self.decide())

    def adopt(self, reply, owner):
        if thread := self.checked(reply).get("thread_id"):
            self.cases.append(Case(self.server, self.case.graph, owner, thread))
            if self.random.random() < 0.5:
                self.case = self.cases[-1]

    def copy(self):
        self.adopt(self.case.post("/copy"), self.case.owner)

    def import_(self):
        export = self.case.get("/export", "root")
        self.adopt(self.server.http.post("/threads/import", json=export, headers=as_user("root")), "root")

    def switch_thread(self):
        self.case = self.random.choice(self.cases)

    def switch_version(self):
        self.case.graph = self.random.choice(self.graphs)

    def prune(self):
        body = {"thread_ids": [self.case.id], "strategy": "keep_latest"}
        self.checked(self.server.http.post("/threads/prune", json=body, headers=as_user(self.case.owner)))
