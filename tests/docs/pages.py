"""The manual's pages, and the blocks of code in them. See docs/development.md."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]

_FENCED = re.compile(r"^(<!-- not run: .+? -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str
    is_run: bool


def read_page(page):
    return page.read_text("utf-8")


def get_code_blocks(page):
    return [
        Block(language, text, not mark) for mark, language, text in _FENCED.findall(read_page(page))
    ]


def get_prose(page):
    return _FENCED.sub("", read_page(page))


def get_runnable_code(page, language):
    return "".join(b.text for b in get_code_blocks(page) if b.language == language and b.is_run)


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)
