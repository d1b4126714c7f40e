"""Imported only once a node needs it."""

from pydantic import BaseModel


class Late(BaseModel):
    item: str
