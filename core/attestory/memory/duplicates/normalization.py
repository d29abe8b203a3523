"""Normalize keys and names, so that visually identical text compares equal."""

import unicodedata

# Letters that Unicode does not decompose, then Cyrillic and Greek letters that resemble Latin.
_REPLACEMENTS = dict(zip("øłđðıħаеорсухіјѕοαρ", "olddihaeopcyxijsoap", strict=True))
_REPLACEMENTS |= {"æ": "ae", "œ": "oe", "þ": "th", "&": " & ", "+": "+", "#": "#"}
_REPLACEMENTS |= dict.fromkeys("'’‘`ʻʼ", "")


def fold_key(key: str) -> str:
    """Return `key` with case, spacing, invisible characters and Unicode form normalized away."""
    if key.isascii():
        return "".join(key.lower().split())
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", key).casefold())
    visible = "".join(c for c in folded if not c.isspace() and unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFC", visible)


class _TranslationTable(dict[int, str]):
    """A `str.translate` table that computes each character's replacement on first use."""

    def __missing__(self, code_point: int) -> str:
        char = chr(code_point)
        category = unicodedata.category(char)
        if char in _REPLACEMENTS:
            replacement = _REPLACEMENTS[char]
        elif category == "Cf" or 0x300 <= code_point <= 0x36F:
            replacement = ""
        elif category == "Nd":
            replacement = str(unicodedata.digit(char))
        else:
            replacement = char if category[0] in "LMN" else " "
        self[code_point] = replacement
        return replacement


_TRANSLATION_TABLE = _TranslationTable()


def normalize_text(text: str) -> str:
    """Lowercase `text`, remove accents and apostrophes, and turn other punctuation into spaces."""
    return unicodedata.normalize("NFKD", text).casefold().translate(_TRANSLATION_TABLE)
