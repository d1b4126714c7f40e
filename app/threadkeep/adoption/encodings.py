"""Which of the source's encodings are read, and how. Nothing is ever unpickled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import ormsgpack
from langgraph.checkpoint.serde.base import CipherProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from threadkeep.adoption.report import Skip
from threadkeep.db import codec
from threadkeep.db.serializer import NAMES_A_CLASS
from threadkeep.errors import StartupError
from threadkeep.upstream.source_saver import stock_decoder

_AS_THEY_ARE = ("msgpack", "null", "bytes", "bytearray", "empty")
# As msgpack, the start of an object of the JSON format that wasn't revived.
_ENVELOPE = b"\xa2lc\x02\xa4type\xabconstructor"


def aes_cipher() -> CipherProtocol:
    """With the key in LANGGRAPH_AES_KEY. Raises StartupError."""
    try:
        return EncryptedSerializer.from_pycryptodome_aes().cipher
    except (ImportError, ValueError) as error:
        raise StartupError(f"Can't decrypt: {error}") from None


@dataclass(frozen=True)
class Encodings:
    """A serializer for the source's rows, which decodes as the server will unless it is given `decode`."""

    ours: codec.Serializer
    cipher: CipherProtocol | None
    modules: Mapping[str, str]
    """As in Options. A stored object names its class's module."""
    decode: Callable[[bytes], Any] | None = None

    def for_graph(self, classes: Any) -> Self:
        return replace(self, ours=self.ours.also_listing(classes))

    def stock_for_graph(self, classes: Any) -> Self:
        """With LangGraph's own decoder, which may call no more than the server's."""
        wider = self.for_graph(classes)
        return replace(wider, decode=stock_decoder(wider.ours.revives_unsealed))

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return self.ours.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, blob = self.storable(*data)
        return self.decode(blob) if self.decode and kind == "msgpack" else self.ours.loads_typed((kind, blob))

    def storable(self, kind: str | None, blob: bytes | None) -> tuple[str, bytes]:
        """The same value in an encoding that the server stores. Raises Skip."""
        kind, _, cipher = str(kind).partition("+")
        if kind == "pickle":
            raise Skip(
                "it holds a pickled value, and reading one can run any code. Store that value as plain data "
                "in a new thread at the source."
            )
        if cipher and self.cipher is None:
            raise Skip(
                f"it is encrypted ({cipher}). With its key in LANGGRAPH_AES_KEY, --decrypt copies it, "
                "and it is stored here unencrypted."
            )
        blob = blob or b""
        if cipher and self.cipher:
            try:
                blob = self.cipher.decrypt(cipher, blob)
            except (ValueError, AssertionError):
                raise Skip(f"LANGGRAPH_AES_KEY doesn't decrypt it ({cipher}).") from None
        if kind == "json":
            kind, blob = self.ours.dumps_typed(self.ours.loads_typed((kind, blob)))
            if _ENVELOPE in blob:
                raise Skip(
                    "it holds an object in LangGraph's old JSON format. List its class in "
                    "checkpointer.serde.allowed_json_modules."
                )
        if kind not in _AS_THEY_ARE:
            raise Skip(f'a serializer of its own wrote it, as "{kind}". Only LangGraph\'s is read.')
        return kind, self._with_our_modules(blob) if kind == "msgpack" else blob

    def _with_our_modules(self, blob: bytes, *, is_an_object: bool = False) -> bytes:
        if not any(old.encode() in blob for old in self.modules):
            return blob
        value = ormsgpack.unpackb(blob, ext_hook=self._renamed, option=ormsgpack.OPT_NON_STR_KEYS)
        if is_an_object:
            value[0] = self.modules.get(value[0], value[0])
        return ormsgpack.packb(value, option=ormsgpack.OPT_NON_STR_KEYS)

    def _renamed(self, code: int, data: bytes) -> ormsgpack.Ext:
        return ormsgpack.Ext(code, self._with_our_modules(data, is_an_object=code in NAMES_A_CLASS))
