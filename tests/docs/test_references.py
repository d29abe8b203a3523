"""Links resolve, and the reference tables match the code."""

import re
import tomllib

import msgspec

from attestory.authority.statement import Act
from attestory.gate import reasons
from attestory.ledger.entry import FORMAT_VERSION
from attestory.memory import findings
from attestory.state.registry import ENTRY_TYPES
from tests.docs.pages import PAGES, ROOT, get_prose, parametrize_pages, read_page

DOCS = ROOT / "docs"


def iter_links(page):
    """Each local link's file, and the heading in it."""
    for target in re.findall(r"\]\((?!https://)([^)]+)\)", get_prose(page)):
        file, _, heading = target.partition("#")
        yield (page.parent / file).resolve() if file else page, heading


def get_headings(page):
    titles = re.findall(r"^#+ (.+)", get_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def get_table_rows(page, heading):
    """Map each name in the first column of the tables under `heading` to its row."""
    section = get_prose(page).split(f"# {heading}\n")[1].split("\n## ")[0]
    lines = re.findall(r"^\|.*", section, re.MULTILINE)
    return {name: line for line in lines for name in re.findall(r"`(.+?)`", line.split("|")[1])}


@parametrize_pages(PAGES)
def test_links_resolve(page):
    for file, heading in iter_links(page):
        assert file.exists(), file
        assert not heading or heading in get_headings(file), (file, heading)


def test_readme_links_every_page_and_screenshots_are_used():
    assert set(PAGES[1:]) <= {file for file, _ in iter_links(ROOT / "README.md")}
    assert set(ROOT.glob("screenshots/*")) <= {
        file for page in PAGES for file, _ in iter_links(page)
    }


def test_every_entry_type_is_listed():
    assert set(ENTRY_TYPES) <= set(get_table_rows(DOCS / "ledger.md", "Entries"))


def test_every_signed_act_field_is_listed():
    listed = get_table_rows(DOCS / "ledger.md", "Signed by a person")
    missing = [
        (name, field.encode_name)
        for name, entry_type in ENTRY_TYPES.items()
        if issubclass(entry_type.body_type, Act)
        for field in msgspec.structs.fields(entry_type.body_type)
        if not re.search(rf"`{field.encode_name}\??`", listed[name])
    ]
    assert missing == []


def test_reasons_are_listed_in_check_order():
    listed = [name for name in get_table_rows(DOCS / "gate.md", "Reasons") if name != "@id"]
    assert listed == [check.reason for check in reasons.CHECKS]


def test_every_memory_check_is_listed():
    assert set(findings.CHECKS) <= set(get_table_rows(DOCS / "memory.md", "Checks"))


def test_every_question_is_listed():
    questions = {file.stem for file in ROOT.glob("ontology/questions/*.*")}
    assert set(get_table_rows(DOCS / "questions.md", "The questions")) == questions


def test_architecture_lists_existing_packages():
    core = ROOT / "core" / "attestory"
    listed = {core / name for name in get_table_rows(DOCS / "architecture.md", "Code")}
    assert all(path.exists() for path in listed), listed
    assert {file.parent for file in core.glob("*/__init__.py")} <= listed


def test_every_extra_is_listed():
    extras = tomllib.loads(read_page(ROOT / "pyproject.toml"))["project"]["optional-dependencies"]
    assert set(get_table_rows(ROOT / "README.md", "Install")) == set(extras) - {"dev"}


def test_documented_format_version_matches_code():
    assert f"The format is {FORMAT_VERSION}." in read_page(DOCS / "ledger.md")
    assert f"#format-version) is {FORMAT_VERSION}." in read_page(ROOT / "CHANGELOG.md")
