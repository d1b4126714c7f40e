"""LangGraph's msgpack format, opened up so that we can add types and choose which classes come back.

An object is an extension that holds the list `[module, name, payload, …]`. LangGraph ignores further items.
"""

# ruff: noqa: TID251
from collections.abc import Callable
from types import FunctionType
from typing import Any

from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde._msgpack import SAFE_MSGPACK_TYPES as SAFE_TYPES
from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_KW_ARGS as KEYWORDS
from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_POS_ARGS as ARGUMENTS
from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_SINGLE_ARG as ONE_ARGUMENT
from langgraph.checkpoint.serde.jsonplus import EXT_DELTA_SNAPSHOT as DELTA_SNAPSHOT
from langgraph.checkpoint.serde.jsonplus import EXT_METHOD_SINGLE_ARG as FROM_TEXT
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V1 as OLD_MODEL
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2 as MODEL
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer as StockSerializer
from langgraph.checkpoint.serde.jsonplus import _msgpack_ext_hook as stock_decode
from langgraph.checkpoint.serde.jsonplus import _option as OPTIONS
from langgraph.checkpoint.serde.jsonplus import _send_from_args as send_from
from langgraph.checkpoint.serde.types import _DeltaSnapshot as DeltaSnapshot

__all__ = [
    "ARGUMENTS",
    "DELTA_SNAPSHOT",
    "FROM_TEXT",
    "KEYWORDS",
    "MODEL",
    "OLD_MODEL",
    "ONE_ARGUMENT",
    "OPTIONS",
    "SAFE_TYPES",
    "DeltaSnapshot",
    "StockSerializer",
    "send_from",
    "stock_decode",
]


def stock_encoder(pack: Callable[[Any], bytes]) -> Callable[[Any], Any]:
    """LangGraph's `default` for ormsgpack, with `pack` to encode what an object holds.

    The original has no such argument, so whatever we added would be missing inside a model or a `Send`.
    """
    return FunctionType(jsonplus._msgpack_default.__code__, {**vars(jsonplus), "_msgpack_enc": pack})
