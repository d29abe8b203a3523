import pytest

from attestory.extract.entity_resolution import find_alias_candidates, may_be_same
from attestory.queries.known_entities import Known


@pytest.mark.parametrize(
    ("a", "b", "entity_type", "expected"),
    [
        ("Ada Quill", "Quill", "person", True),
        ("Ada M. Quill", "Dr. Ada Quill", "person", True),
        ("Benny Quill", "Benjamin Quill", "person", True),
        ("Paul Quill", "Paula Quill", "person", False),
        ("Ada Quill", "Bo Quill", "person", False),
        ("Elmby Water Board", "EWB", "organization", True),
        ("Elmby Rovers", "Rovers", "organization", True),
        ("Bank of Elmby", "Elmby", "organization", False),
        ("Kestrel 1", "Kestrel 2", "project", False),
    ],
)
def test_name_matching_rules(a, b, entity_type, expected):
    assert may_be_same(Known(a, entity_type), Known(b, entity_type)) is expected


def test_common_surname_is_not_alias_candidate():
    family = [Known(f"{first} Quill", "person") for first in ("Ada", "Bo", "Cy")]
    assert find_alias_candidates(Known("Quill", "person"), family[:2]) == ["Ada Quill", "Bo Quill"]
    assert find_alias_candidates(Known("Quill", "person"), family) == []


def test_initials_match_across_documents(extractor):
    extractor("a.md", ("Elmby Water owns Hooli.", "Elmby Water", "owns", "Hooli"))
    items = extractor("b.md", ("EW owns Globex.", "EW", "owns", "Globex"))
    assert items["entity:EW"].similar_to == ["entity:Elmby Water"]
