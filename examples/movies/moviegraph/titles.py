"""Comparing titles as people type them."""

import re
import unicodedata

# Letters that Unicode doesn't decompose, and marks that people leave out of a word.
_PLAIN = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\N{LATIN SMALL LETTER DOTLESS I}": "i"}
    | {"&": " and ", "'": "", "\N{RIGHT SINGLE QUOTATION MARK}": "", "`": ""}
)


def search_key(title: str) -> str:
    """The title without letter case, accents, punctuation or a leading article."""
    letters = unicodedata.normalize("NFKD", title).casefold().translate(_PLAIN)
    words = re.findall(r"[^\W_]+", "".join(each for each in letters if not unicodedata.combining(each)))
    if len(words) > 1 and words[0] in ("the", "a", "an"):
        del words[0]
    return " ".join(words) or title.strip()


def spellings(title: str, year: int | None) -> set[str]:
    """The keys that name this movie. MovieLens adds other titles in brackets: "Seven (a.k.a. Se7en)"."""
    keys = {search_key(title), search_key(title.split(" (")[0])}
    return keys | {f"{key} {year}" for key in keys if year}


def trigrams(key: str) -> list[str]:
    """Pieces of the key, most of which survive a typing mistake. A stored key has no year at its end."""
    padded = f" {re.sub(r' [0-9]{4}$', '', key)} "
    return sorted({padded[start : start + 3] for start in range(len(padded) - 2)})
