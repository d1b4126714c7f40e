"""Cuts a large msgpack value into parts, so that most of them recur when the value changes a little.

A part is bytes with other parts let into them, and is named by a digest of both. Joining is only
concatenation, so a cut in the wrong place can waste space, but can't change a value.

Cuts fall between the items of lists, mappings and objects, and between the lines of texts. The content
decides where, so a change stores what is new and a few parts around it.
"""

import base64
import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import NamedTuple
from zlib import crc32

import ormsgpack

ID_LENGTH = 20

_WORTH_A_PART = 1024
_USUAL_PART = 4096
_TEXT_PART = 16 * 1024
# More than an id's size, so that few of them are stored again when one beside them changes.
_ID_WEIGHT = 128
_TINY_ITEM = 16
_TINY_ITEMS_AT_ONCE = 64
_DEEPEST = 32
_MOST_REMEMBERED = 8192

# By msgpack's first byte, the size of the header.
_TEXTS = {0xDA: 3, 0xDB: 5, 0xC5: 3, 0xC6: 5}
_EXTENSIONS = {0xC8: 4, 0xC9: 6}
_CONTAINERS = {**dict.fromkeys(range(0x80, 0xA0), 1), 0xDC: 3, 0xDD: 5, 0xDE: 3, 0xDF: 5}

_pack = partial(ormsgpack.packb, option=ormsgpack.OPT_NON_STR_KEYS)
_unpack = partial(ormsgpack.unpackb, ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)

_Piece = bytes | str
"""Bytes, or the id of a part."""


class Part(NamedTuple):
    blob: bytes
    uses: list[str]
    offsets: list[int]
    """Where in `blob` each of `uses` belongs."""


def stretches(part_id: str, parts: Mapping[str, Part]) -> Iterator[tuple[str, int, int]]:
    """The value's bytes in order, each stretch as a part's id, and a start and an end in its blob."""
    part, start = parts[part_id], 0
    for used, offset in zip(part.uses, part.offsets, strict=True):
        yield part_id, start, offset
        yield from stretches(used, parts)
        start = offset
    yield part_id, start, len(part.blob)


def join(part_id: str, parts: Mapping[str, Part]) -> bytes:
    """Raises KeyError if a part is missing."""
    return b"".join([parts[one].blob[start:end] for one, start, end in stretches(part_id, parts)])


class Splitter:
    """For one thread. Its id goes into every digest: an export masks secrets in parts, and on the imported
    thread those must not pass for the originals.
    """

    def __init__(self, thread_id: str) -> None:
        self._salt = thread_id.encode()
        self._seen: dict[bytes, list[_Piece]] = {}
        self._made: dict[str, Part] = {}

    def split(self, data: bytes) -> tuple[str, dict[str, Part]]:
        """The id of the whole, and the parts, less some that an earlier call has returned."""
        if len(self._seen) > _MOST_REMEMBERED:
            self._seen.clear()
        whole = self._part(self._pieces(data, 0))
        made, self._made = self._made, {}
        return whole, made

    def _pieces(self, data: bytes, depth: int) -> list[_Piece]:
        key = hashlib.sha256(data).digest()
        if key not in self._seen:
            self._seen[key] = self._cut(data, depth)
        return self._seen[key]

    def _cut(self, data: bytes, depth: int) -> list[_Piece]:
        # A header holds a length, so it is kept apart from what recurs.
        if header := _TEXTS.get(data[0]):
            return [data[:header], *self._text(data[header:])]
        if depth < _DEEPEST and (header := _EXTENSIONS.get(data[0])) and len(data) > _WORTH_A_PART:
            return [data[:header], *self._cut(data[header:], depth + 1)]
        if depth < _DEEPEST and (header := _CONTAINERS.get(data[0])) and (items := _items(data, header)):
            pieces: list[_Piece] = []
            for item in items:
                if len(item) < _WORTH_A_PART:
                    pieces.append(item)
                else:
                    pieces += self._pieces(item, depth + 1)
            return [data[:header], *self._few(pieces)]
        return self._text(data)

    def _text(self, text: bytes) -> list[_Piece]:
        if len(text) <= _TEXT_PART:
            return [self._part([text])]
        lines: list[_Piece] = [
            line[start : start + _TEXT_PART]
            for line in text.splitlines(keepends=True)
            for start in range(0, len(line), _TEXT_PART)
        ]
        return self._few(_grouped(lines, _TEXT_PART // 2, self._part))

    def _few(self, pieces: list[_Piece]) -> list[_Piece]:
        while sum(map(_weight, pieces)) >= _WORTH_A_PART:
            pieces = _grouped(pieces, _USUAL_PART, self._part)
        return pieces

    def _part(self, pieces: list[_Piece]) -> str:
        blob, uses, offsets = bytearray(), [], []
        for piece in pieces:
            if isinstance(piece, str):
                uses.append(piece)
                offsets.append(len(blob))
            else:
                blob += piece
        digest = hashlib.sha256(_pack([self._salt, uses, offsets]))
        digest.update(blob)
        part_id = base64.urlsafe_b64encode(digest.digest())[:ID_LENGTH].decode()
        self._made[part_id] = Part(bytes(blob), uses, offsets)
        return part_id


def _items(data: bytes, header: int) -> list[bytes] | None:
    """The bytes of a list's items, or of a mapping's keys and values. None if they can't be told apart."""
    try:
        value = _unpack(data)
        inside = list(chain.from_iterable(value.items())) if isinstance(value, dict) else value
        if len(data) < _TINY_ITEM * len(inside):
            # A call for each number of an embedding would cost more than it saves.
            runs = (
                inside[at : at + _TINY_ITEMS_AT_ONCE] for at in range(0, len(inside), _TINY_ITEMS_AT_ONCE)
            )
            items = [packed[_CONTAINERS[packed[0]] :] for packed in map(_pack, runs)]
        else:
            items = list(map(_pack, inside))
    except (TypeError, ValueError):
        return None
    return items if b"".join([data[:header], *items]) == data else None


def _weight(piece: _Piece) -> int:
    return _ID_WEIGHT if isinstance(piece, str) else len(piece)


def _grouped(pieces: list[_Piece], usual: int, make: Callable[[list[_Piece]], str]) -> list[_Piece]:
    """A piece's own content says whether a group ends with it, so an insertion moves no later ending."""
    groups: list[_Piece] = []
    start = size = 0
    for end, piece in enumerate(pieces, 1):
        weight = _weight(piece)
        size += weight
        if end == len(pieces) or (
            size >= usual // 4
            and (
                size >= usual * 4
                or crc32(piece.encode() if isinstance(piece, str) else piece) % usual < weight
            )
        ):
            groups.append(make(pieces[start:end]))
            start, size = end, 0
    return groups
