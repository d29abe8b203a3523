"""Generate the possible acronyms of a name, and score an acronym against them."""

from attestory.memory.duplicates.words import Word, WordKind

_OMITTED_WORDS = ("the", "and", "&")


def generate_acronyms(
    all_words: list[Word], words: tuple[Word, ...], legal_form: list[str]
) -> tuple[str, ...]:
    """Return the initials of `words`, then variants: with fillers, with `legal_form`, truncated."""
    if len(words) < 2:
        return ()
    base_form = "".join([word.text[0] for word in words])
    forms = [base_form]
    if len(all_words) > len(words):
        forms.append(
            "".join([word.text[0] for word in all_words if word.text not in _OMITTED_WORDS])
        )
    if legal_form:
        forms.append(base_form + legal_form[0][0])
    if len(words) > 4 or (
        len(words) == 4 and words[-1].kind in (WordKind.DESCRIPTOR, WordKind.PLACE)
    ):
        forms.append(base_form[:-1])
    return tuple(dict.fromkeys(forms))


def list_contractions(acronym: str) -> list[str]:
    """Return the initials that remain if the first word gave several letters, as in "MassDOT"."""
    return [acronym[0] + acronym[n:] for n in (2, 3, 4) if len(acronym) - n >= 2]


def score_acronym(acronym: str, words: tuple[Word, ...], forms: tuple[str, ...]) -> float:
    """Return the confidence, from 0 to 1, that `acronym` abbreviates `words`.

    Two letters match too many names to reach the default threshold, and three barely reach it.
    """
    if acronym in forms:
        score = {2: 0.5, 3: 0.77}.get(len(acronym), 0.83)
        return score if acronym == forms[0] else score - 0.01
    if words[0].kind not in (WordKind.DISTINCTIVE, WordKind.PLACE):
        return 0.0
    for form in list_contractions(acronym):
        letters = iter(words[0].text)
        if form in forms[:2] and all(c in letters for c in acronym[: 1 - len(form)]):
            return 0.75
    return 0.0
