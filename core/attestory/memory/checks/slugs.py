"""Validate gap slugs.

A slug is a join key, so writers on other sources must arrive at the same one.
"""

import re

_SLUG_PATTERN = re.compile(r"[a-z0-9]+(-[a-z0-9]+){1,5}")
_GENERIC_WORDS = frozenset(
    """a an any applicable at be case category catch all do does else exist exists fit fits for
    found gap general generic good here home idea in is it item know match matches misc
    miscellaneous missing n na need needed needs new no none not nothing observation of one other
    review right something stuff suitable sure tag tagged tbd term that the thing things this to
    todo topic unclear uncategorized uncategorised unknown unmapped unsure untagged yet""".split()  # noqa: SIM905
)


def find_slug_problem(slug: str, scope: str) -> str | None:
    if not slug:
        return "name the missing concept in `unmapped_gap`, in 2 to 6 kebab-case words"
    if len(slug) > 120 or not _SLUG_PATTERN.fullmatch(slug):
        return f"the gap {slug[:60]!r} is not 2 to 6 lowercase kebab-case words"
    words = set(slug.split("-"))
    if words <= _GENERIC_WORDS:
        return f"the gap {slug} has only generic words; name the missing concept"
    scope_words = {word for word in re.findall(r"[^\W_]+", scope.lower()) if len(word) > 2}
    if shared := words & scope_words:
        return (
            f"the gap {slug} names its own scope ({min(shared)}), so other scopes cannot reuse it"
        )
    return None
