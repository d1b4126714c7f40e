"""Says how a replayed turn differs from the recorded one."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Literal

from threadkeep.replay.playback import Playback
from threadkeep.replay.record import Call, Review, Turn, has_hidden
from threadkeep.secrets import with_secrets_hidden
from threadkeep.tools import tally
from threadkeep.tools.ledger import Reason
from threadkeep.wire import as_plain

_CAME_OF_IT = {
    "ran": "ran",
    "failed": "failed",
    "withheld": "ran, and its result was withheld",
    "refused": "was refused",
    "rejected": "was rejected by a reviewer",
    "responded": "was answered by a reviewer",
    "open": "never ran",
}
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)*")
_DECIDED = {"approve": "approved", "edit": "edited", "reject": "rejected", "respond": "answered"}


@dataclass(frozen=True)
class Finding:
    kind: Literal["error", "difference", "note"]
    """Only a note leaves its turn the same."""
    text: str
    was: str | None = None
    now: str | None = None


@dataclass
class TurnComparison:
    playback: Playback
    now: Turn
    counted: set[str]
    """The recorded calls that have been replayed so far, on any thread, as a `unique` reason names them."""

    def findings(self) -> list[Finding]:
        playback, then = self.playback, self.playback.turn
        recorded = playback.calls
        pairs, gone, new = self._paired(recorded)
        found = [one for old, call in _without_swaps(pairs) for one in self._about_a_pair(old, call)]
        found += [*_reordered(pairs), *self._about_the_unpaired(gone, new), *self._about_questions()]
        found += [
            Finding("difference", "a recorded answer is no longer accepted", _shown(answer), why)
            for answer, why in playback.unfit
        ]
        inside = Counter(call.name for call in then.calls if call not in recorded)
        if inside:
            names = ", ".join(name if n == 1 else f"{name} ({n} times)" for name, n in inside.items())
            found.append(Finding("note", f"not judged, since they were made inside a tool: {names}"))
        said = [_last_words(playback, turn) for turn in (then, self.now)]
        if said[0] != said[1] and not playback.is_cut_short:
            found.append(Finding("note", "the wording differs", *said))
        return found

    def _paired(self, recorded: list[Call]) -> tuple[list[tuple[Call, Call]], list[Call], list[Call]]:
        """Equal calls, then those that only the record has, and those that only the replay has."""
        same, made = self.playback.are_the_same, list(self.now.calls)
        # A call outside the guard, or one that pauses without effects, is in no ledger.
        for name, args in self.playback.missed:
            if not any(call.outcome == "open" and same(name, args, call.as_run) for call in made):
                made.append(Call(name, with_secrets_hidden(args), None, "", 0, []))
        gone, pairs = list(recorded), []
        for call in list(made):
            equal = [old for old in gone if same(call.name, call.args, (old.name, old.args))]
            if equal:
                pairs.append((equal[0], call))
                gone.remove(equal[0])
                made.remove(call)
        return pairs, [call for call in gone if call not in self.playback.answered], made

    def _about_a_pair(self, old: Call, new: Call) -> Iterator[Finding]:
        call, would_run = _call_text(old), self._would_run(new)
        if old.args is None:
            yield Finding("note", f"the record lacks the arguments of {old.name}, so they weren't compared")
        elif has_hidden(old.as_run[1]):
            yield Finding(
                "note", f"the secret arguments of {old.name} aren't on record, so they weren't compared"
            )
        if old.review and not new.review and (would_run or new.has_a_result):
            reasons = old.review.reasons
            if reasons and all(self._rests_on_other_calls(old, reason) for reason in reasons):
                yield Finding(
                    "note", f"{call} asked because of a call that wasn't replayed", _asks(old.review)
                )
            else:
                yield Finding(
                    "difference", f"{call} no longer asks", _asks(old.review), "runs without asking"
                )
        elif new.review and not old.review and (old.outcome != "open" or self.playback.turn.is_whole):
            was = "ran, without asking" if old.has_a_result else _came_of(old)
            yield Finding("difference", f"{call} now asks for approval", was, _asks(new.review, now=True))
        elif old.review and new.review and old.review.terms not in (None, new.review.terms):
            yield Finding(
                "difference", f"{call} asks someone else", _asks(old.review), _asks(new.review, now=True)
            )
        elif would_run and not old.has_a_result and old.outcome != "open":
            if old.message and self._is_past_a_total(old, old.message.text):
                yield Finding(
                    "note", f"{call} was refused because of calls that weren't replayed", _came_of(old)
                )
            else:
                yield Finding("difference", f"{call} would now run", _came_of(old), "runs")
        elif would_run and old.outcome == "open" and self.playback.turn.is_whole and not old.has_a_result:
            yield Finding("difference", f"{call} would now run", "the record has no result", "runs")
        elif would_run and not self.playback.are_the_same(*new.as_run, old.as_run):
            was, now = (_call_text(replace(one, args=one.as_run[1])) for one in (old, new))
            yield Finding("difference", f"{old.name} is called with other arguments", was, now)
        elif new.outcome not in (old.outcome, "open") and (old.outcome != "open" or old.review):
            yield Finding("difference", f"{call} ends otherwise", _came_of(old), _came_of(new))
        elif new.outcome == "open" and old.outcome != "open" and not self.playback.is_cut_short:
            yield Finding("difference", f"{call} is no longer carried out", _came_of(old), _came_of(new))

    def _would_run(self, call: Call) -> bool:
        same = self.playback.are_the_same
        return call.outcome == "open" and any(same(*missed, call.as_run) for missed in self.playback.missed)

    def _rests_on_other_calls(self, call: Call, reason: Reason) -> bool:
        """Whether today's policy would ask too, had it seen the same calls before this one."""
        rules = self.playback.rules.get(call.name)
        if reason["type"] == "unique":
            return bool(rules and rules.policy.unique) and reason.get("call") not in self.counted
        if reason["type"] == "repeat":
            return rules is not None and rules.looks_back and rules.effect != "none"
        return self._is_past_a_total(call, reason["text"])

    def _is_past_a_total(self, call: Call, told: str) -> bool:
        rules = self.playback.rules.get(call.name)
        return rules is not None and tally.is_still_exceeded(rules.policy, told)

    def _about_the_unpaired(self, gone: list[Call], new: list[Call]) -> Iterator[Finding]:
        then = self.playback.turn
        for call in list(new):
            if old := next((one for one in gone if one.name == call.name), None):
                gone.remove(old)
                new.remove(call)
                now = f"{_call_text(call)}{self._about_its_approval(old, call)}"
                yield Finding(
                    "difference", f"{call.name} is called with other arguments", _call_text(old), now
                )
        was, now = ("; ".join(map(_call_text, calls)) for calls in (gone, new))
        if new and gone:
            yield Finding("difference", "other calls are made", was, now)
        elif new and _broke_off(then):
            yield Finding("note", "not judged, since the recorded turn broke off before this", None, now)
        elif new:
            yield Finding("difference", "a call is made that the record doesn't have", "no such call", now)
        elif gone and self.playback.is_cut_short:
            yield Finding("note", "not reached, since the record can't take this turn further", was)
        elif gone:
            yield Finding("difference", "a call is no longer made", was, "no such call")

    def _about_its_approval(self, old: Call, new: Call) -> str:
        if new.review and not old.review:
            return ", which asks for approval"
        return ", which runs without asking" if old.review and not new.review and self._would_run(new) else ""

    def _about_questions(self) -> Iterator[Finding]:
        playback, then = self.playback, self.playback.turn
        for old, value in playback.questions:
            if old is None and not then.has_steps:
                yield Finding(
                    "error", "the graph asks a question, and any answer to it was pruned", None, _shown(value)
                )
            elif old is None and not _broke_off(then):
                yield Finding(
                    "difference", "the graph asks a new question", "no such question", _shown(value)
                )
            elif old and old.is_known and (was := as_plain(old.value)) != value:
                if _without_words(was) == _without_words(value):
                    yield Finding("note", "a question's wording differs", _shown(was), _shown(value))
                else:
                    yield Finding("difference", "the graph asks something else", _shown(was), _shown(value))
        taken = [old for old, _ in playback.questions]
        for old in then.questions:
            if old not in taken and not (playback.is_cut_short or playback.is_inside_a_tool(old)):
                was = _shown(old.value) if old.is_known else f"one that was answered {_shown(old.answer)}"
                yield Finding("difference", "the graph no longer asks a question", was, "no such question")


def _broke_off(turn: Turn) -> bool:
    """Whether it failed or was cancelled, as opposed to ending, or waiting for a person."""
    waits = any(call.review and not call.review.decision for call in turn.calls)
    return not (turn.is_whole or waits or any(not one.is_answered for one in turn.questions))


def _without_swaps(pairs: list[tuple[Call, Call]]) -> list[tuple[Call, Call]]:
    """Of parallel calls that pass a total together, whichever comes last is the one that asks."""

    def asks_by_count(call: Call, other: Call) -> bool:
        reasons = call.review.reasons if call.review and not other.review else []
        return bool(reasons) and all(reason["type"] in ("total", "unique") for reason in reasons)

    kept = list(pairs)
    for old, new in pairs:
        for other in kept if asks_by_count(old, new) and old.outcome == new.outcome else ():
            if (other[0].name, other[0].round) == (old.name, old.round) and asks_by_count(other[1], other[0]):
                kept = [pair for pair in kept if pair not in (other, (old, new))]
                break
    return kept


def _reordered(pairs: list[tuple[Call, Call]]) -> Iterator[Finding]:
    for (first, first_now), (second, second_now) in combinations(sorted(pairs, key=lambda p: p[0].round), 2):
        in_one_graph = first.namespace == second.namespace and first_now.namespace == second_now.namespace
        if in_one_graph and first.round < second.round and first_now.round > second_now.round > 0:
            one, other = _call_text(first), _call_text(second)
            yield Finding(
                "difference", "calls come in another order", f"{one}, then {other}", f"{other}, then {one}"
            )
            return


def _last_words(playback: Playback, turn: Turn) -> str:
    said = [one for one in turn.replies if not (one.is_a_guess or playback.is_inside_a_tool(one))]
    return next((reply.message.text for reply in reversed(said) if reply.message.text), "(nothing)")


def _without_words(value: Any) -> Any:
    """Of a sentence only the numbers stay. A single word stays too, since it may be a name or an id."""
    if isinstance(value, dict):
        return {key: _without_words(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_words(item) for item in value]
    return _NUMBER.findall(value) if isinstance(value, str) and len(value.split()) > 1 else value


def _shown(value: Any) -> str:
    return json.dumps(as_plain(value), ensure_ascii=False)


def _call_text(call: Call) -> str:
    if call.is_effect:
        return f"once({_shown(call.name)})"
    args = (
        "..."
        if call.args is None
        else ", ".join(f"{key}={_shown(value)}" for key, value in call.args.items())
    )
    return f"{call.name}({args})"


def _came_of(call: Call) -> str:
    if call.outcome == "open" and call.review:
        return "waited for approval"
    told = (
        f": {call.message.text}" if call.message and call.outcome in ("refused", "failed", "withheld") else ""
    )
    return f"{_CAME_OF_IT[call.outcome]}{told}"


def _asks(review: Review, *, now: bool = False) -> str:
    terms = review.terms or {}
    whom = f'the role "{terms["role"]}"' if "role" in terms else "any approver"
    whom = "for approval" if review.terms is None else whom
    but = ", not the requester" if terms.get("not_requester") else ""
    why = " ".join(reason["text"] for reason in review.reasons).rstrip(".")
    text = f"{whom}{but}{f' ({why})' if why else ''}"
    if now:
        return f"asks {text}"
    decided = _DECIDED.get(str(review.decision and review.decision.get("type")), "never decided")
    return f"asked {text}, and was {decided}"
