"""English word lists for the claim parser and the conflict detectors."""


def _parse_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


PRONOUNS = _parse_word_set("he she it they i we you his her its their my our your")
AUXILIARIES = _parse_word_set("""
am is are was were be been being has have had having do does did will would shall should can could
must =
""")
PREPOSITIONS = _parse_word_set("""
about across against along among around as at between by during for from in into of on onto over per
since than through throughout to toward towards under upon via with within
""")
FILLERS = _parse_word_set("""
a an the this that these those there here him them me us himself herself itself themselves any some
such also too very really quite just still yet already ever even again always currently now today
actually indeed entirely completely totally fully definitely certainly simply then so both either or
anymore anything anyone something someone please able capable
""")
# Verbs and nouns with little meaning of their own, which the other claim need not repeat.
LIGHT_WORDS = _parse_word_set("""
appear appearance become call come consider feature get go include involve know locate make part
person place remain role take thing true work
""")
# Nouns that refer to an entity named earlier: "the vendor".
GENERIC_NOUNS = _parse_word_set("""
account album band book business buyer city client company country customer film firm game group
movie novel organisation organization partner product project school series service show song
supplier system team vendor
""")
NEGATIONS = _parse_word_set("""
not no never none nobody nothing nowhere neither nor without hardly barely scarcely cannot lack
lacks lacked lacking unable incapable
""")
# Words that negate what follows only when this word comes next: "failed to sign".
NEGATING_PHRASES = {
    **dict.fromkeys(
        _parse_word_set("""
        fail fails failed failing refuse refuses refused refusing decline declines declined forget
        forgets forgot forgotten neglect neglects neglected cease ceases ceased hesitate yet
        """),
        "to",
    ),
    **dict.fromkeys(("false", "untrue", "deny", "denies", "denied"), "that"),
    **dict.fromkeys(("other", "rather"), "than"),
    **dict.fromkeys(("instead", "devoid", "free"), "of"),
    **dict.fromkeys(("absent", "missing", "exempt", "excluded"), "from"),
    "anything": "but",
}
# The same, before a verb in -ing: "stopped paying".
NEGATING_BEFORE_ING = _parse_word_set("avoid avoids avoided stop stops stopped quit quits ceased")
# "Not only", "no doubt" and the like deny nothing.
NOT_NEGATED = _parse_word_set("only just merely doubt matter wonder")
EXCLUSIVES = _parse_word_set("only solely exclusively")
HEDGES = _parse_word_set("if unless whether may might maybe perhaps possibly sometimes")
CLAUSE_BREAKS = _parse_word_set("""
, ; : . ! ? ( ) — – but although though because while whereas however which who whom whose where
when except
""")
# Opposites in everyday and business use that WordNet does not pair. Each word on the left of a
# line opposes each on its right.
OPPOSITE_VERBS = """
approve accept grant authorize / reject deny refuse decline veto
allow permit / forbid prohibit ban block deny disallow
love like enjoy adore / hate dislike detest loathe
increase rise raise grow gain / decrease fall drop lower reduce shrink decline
support favor favour back / oppose
succeed pass success / fail failure
confirm renew / cancel terminate
add / remove
hire / fire
"""
OPPOSITES = """
required mandatory compulsory / optional
valid active / expired revoked suspended
cheap inexpensive affordable / expensive costly
big large huge / small tiny
good great excellent / bad poor terrible awful
best greatest / worst
easy simple / hard difficult
fast quick / slow
safe secure / dangerous vulnerable
right correct / wrong incorrect
open / closed shut
online / offline
alive / dead
profit / loss
"""
CONTRACTIONS_WITHOUT_APOSTROPHE = _parse_word_set("""
aint arent cant couldnt didnt doesnt dont hadnt hasnt havent isnt shouldnt wasnt werent wont wouldnt
""")
