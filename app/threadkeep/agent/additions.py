"""What we add to a conversation, in such a way that each request extends the one before.

The system message takes the dynamic prompt as it first stood. Anything that comes later is a note after the
newest message, and later requests repeat that note in its place. Each reply records what its request added.
The record is encrypted, because whoever may read a thread may not be meant to read the prompt.
"""

import base64
import difflib
import hashlib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cryptography.fernet import Fernet, InvalidToken
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from pydantic import BaseModel

from threadkeep.agent import tokens
from threadkeep.agent.request_note import record_of, sent_for
from threadkeep.db import seals

KEY = "added"

_CHANGED = "The last part of the system message has changed. In place of any earlier update, "
_AS_AT_FIRST = f"{_CHANGED}it is again as it stands there."
_TOOLS_ARE_BACK = "All tools are available again."
_PER_NOTE = 10


class Opening(BaseModel, frozen=True):
    """What follows the fixed prompt in the system message."""

    dynamic: str = ""
    cut_to: int | None = None
    outages: tuple[str, ...] = ()

    @property
    def parts(self) -> list[str]:
        return [self.dynamic, *self.outages]


class Addition(BaseModel, frozen=True):
    """What one request added, and what the model then knew."""

    opening: Opening | None = None
    """Set if the request began anew, without the earlier notes."""
    note: str = ""
    update: str = ""
    """A digest of the latest update to the dynamic prompt."""
    outages: tuple[str, ...] = ()

    @classmethod
    def anew(cls, opening: Opening, notes: Sequence[str]) -> "Addition":
        return cls(opening=opening, note=_framed(notes), outages=opening.outages)

    def is_news(self, earlier: "Earlier | None") -> bool:
        """Whether later requests need a record of it. Most agents never add anything."""
        if self.opening is None:
            return bool(self.note)
        return (
            bool(self.note) or self.opening != Opening() or earlier not in (Earlier(), Earlier(is_first=True))
        )

    def encrypted(self) -> str:
        return _cipher().encrypt(zlib.compress(self.model_dump_json(exclude_defaults=True).encode())).decode()


@dataclass(frozen=True)
class Earlier:
    """What the earlier requests added."""

    opening: Opening = field(default_factory=Opening)
    latest: Addition = field(default_factory=Addition)
    notes: Mapping[str | None, str] = field(default_factory=dict)
    """By the id of the reply that followed each."""
    is_first: bool = False
    """There is no request to extend."""

    @classmethod
    def of(cls, transcript: Sequence[AnyMessage]) -> "Earlier | None":
        """None if the records can't be read."""
        replies = [message for message in transcript if isinstance(message, AIMessage)]
        found: dict[str | None, Addition] = {}
        opening = None
        for reply in reversed(replies):
            if not isinstance(token := record_of(reply).get(KEY), str):
                continue
            try:
                added = Addition.model_validate_json(zlib.decompress(_cipher().decrypt(token.encode())))
            except (InvalidToken, ValueError):  # The thread comes from another database.
                return None
            found[reply.id] = added
            if (opening := added.opening) is not None:
                break
        if not found and not any("model" in sent_for(reply) for reply in reversed(replies)):
            return cls(is_first=True)
        notes = {reply_id: added.note for reply_id, added in found.items() if added.note}
        return cls(opening or Opening(), next(iter(found.values()), Addition()), notes)

    def extended(self, dynamic: str | None, outages: Sequence[str], notes: Sequence[str]) -> Addition:
        """What the next request must add. With `dynamic` None, the last text stands."""
        news, digest = [], self.latest.update
        if dynamic is not None:
            if self.opening.cut_to is not None:
                dynamic = tokens.cut_text(dynamic, self.opening.cut_to, tail=0)
            update = _update(self.opening.dynamic, dynamic)
            digest = update and hashlib.sha256(update.encode()).hexdigest()[:16]
            if digest != self.latest.update:
                news.append(update or _AS_AT_FIRST)
        if tuple(outages) != self.latest.outages:
            news += [*outages, "Other tools are available."] if outages else [_TOOLS_ARE_BACK]
        return Addition(note=_framed([*news, *notes]), update=digest, outages=tuple(outages))


def size_of(*notes: str) -> int:
    return sum(_PER_NOTE + tokens.of_text(note) for note in notes if note)


def with_notes(
    messages: Sequence[AnyMessage], earlier: Mapping[str | None, str], newest: str, *, apart: bool
) -> list[AnyMessage]:
    """Put each note before the reply that it was sent for.

    Strict chat templates allow nothing but a reply after a tool's result, so unless `apart` allows a
    message of its own, the note becomes part of that result.
    """
    noted: list[AnyMessage] = []
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        note = newest if following is None else following.id and earlier.get(following.id)
        if not note:
            noted.append(message)
        elif apart and isinstance(message, ToolMessage):
            noted += [message, HumanMessage(note)]
        elif isinstance(message.content, str) and not apart:
            noted.append(message.model_copy(update={"content": f"{message.content}\n\n{note}"}))
        else:
            blocks = [message.content] if isinstance(message.content, str) else message.content
            content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in [*blocks, note]]
            noted.append(message.model_copy(update={"content": content}))
    return noted


def _update(old: str, new: str) -> str:
    if old == new:
        return ""
    # A long text of which one line tells the time would else fill the context with copies of itself.
    diff = "\n".join(list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""))[2:])
    if diff and len(diff) < len(new) // 2:
        return f"{_CHANGED}apply this diff to it:\n{diff}"
    return f"{_CHANGED}it now reads:\n{new or '(nothing)'}"


def _framed(notes: Sequence[str]) -> str:
    return "\n".join(f"[System note: {note}]" for note in notes)


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(seals.key_for("prompt")))
