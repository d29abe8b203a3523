import pytest
from hypothesis import given
from hypothesis import strategies as st

from attestory.memory.conflicts import ClaimIndex, compare_claims

CONFLICTS_BY_DETECTOR = {
    "negation_mismatch": [
        (
            "Acme has budget approved for the platform this fiscal year.",
            "Acme has not approved budget for the platform this fiscal year.",
        ),
        ("Acme will renew", "Acme won’t renew"),
        ("Dana likes Thai food", "dana doesnt like thai food"),
        ("Acme has a security team", "Acme has no security team"),
        ("Acme uses Globex", "Acme no longer uses Globex"),
        ("Acme signed the contract", "Acme failed to sign the contract"),
        ("Acme pays on time", "It is not true that Acme pays on time"),
        ("Do not enable TLS on the queue", "Do not forget to enable TLS on the queue"),
        ("Acme only buys from Globex", "Acme buys from Initech"),
        ("The cap is 500 dollars", "The cap is not 500 dollars"),
        ("Server 7 is patched", "Server 7 is NOT patched"),
    ],
    "antonym_pair": [
        ("loves Thai food", "hates Thai food"),
        ("Dana loves Thai food", "Dana hates Thai food"),
        ("Legal approved the contract", "Legal rejected the contract"),
        ("The bucket is encrypted", "The bucket is unencrypted"),
        ("The vendor is compliant", "The vendor is non-compliant"),
        ("The flag is on", "The flag is off"),
        ("Churn rose in March", "Churn fell in March"),
        ("Enable TLS on the queue", "Disable TLS on the queue"),
    ],
    "number_mismatch": [
        ("The cap is 500 dollars", "The cap is 900 dollars"),
        ("The cap is 500", "The cap is 900"),
        ("The deal is worth $1.2M", "The deal is worth 900,000 USD"),
        ("Acme has twenty-five seats", "Acme has 2000 seats"),
        ("The timeout is 2 minutes", "The timeout is 90 seconds"),
        ("Acme has over 500 staff", "Acme has 200 staff"),
        ("Revenue in 2025 was $5M", "Revenue in 2025 was $6M"),
        ("Acme bought 40 seats", "Acme bought 50 seats"),
        ("The cap is 2000", "The cap is 900"),
        ("cap = 500", "cap = 900"),
        ("Dana paid 40", "Dana paid 50"),
        ("Set the retry limit to 3", "Set the retry limit to 5"),
    ],
    "date_mismatch": [
        ("The contract renews on 2026-03-01", "The contract renews on 1 April 2026"),
        ("Acme was founded in 1998", "Acme was founded in the 1980s"),
        ("The review is on Monday", "The review is on Friday"),
        ("The call starts at 3pm", "The call starts at 16:00"),
        ("The pilot ends in May", "The pilot ends in Q3"),
    ],
}
PAIRS = [(detector, *pair) for detector, pairs in CONFLICTS_BY_DETECTOR.items() for pair in pairs]

COMPATIBLE = [
    ("Dana works at Acme", "Dana administers Acme's repository"),
    ("Enable TLS on the queue", "Do not forget to enable TLS on the queue"),
    ("Acme has not approved budget", "Purchasing runs through a regional cooperative agreement."),
    ("Acme pays on time", "Acme never fails to pay on time"),
    ("Acme pays on time", "It is not true that Acme does not pay on time"),
    ("Acme sells software", "Acme not only sells software but also hosts it"),
    ("No budget was approved", "The budget was not approved"),
    ("Acme cannot sign without approval", "Acme signs with approval"),
    ("The plan is not cheap", "The plan is expensive"),
    ("The plan is not unfair", "The plan is fair"),
    ("Acme has approved the budget", "Globex has not approved the budget"),
    ("Acme Robotics has signed", "Acme Foods has not signed"),
    ("Dana likes Thai food", "Dana does not like Italian food"),
    ("Dana loves Thai food", "Dana hates Italian food"),
    ("Plan A is approved", "Plan B is not approved"),
    ("IT approved the tool", "HR did not approve the tool"),
    ("Dana does not own a car and lives in Paris", "Dana lives in Paris"),
    ("Dana manages Lee", "Lee does not manage Dana"),
    ("Acme approved budget for the platform", "Acme has not approved budget for travel"),
    ("Acme may renew", "Acme may not renew"),
    ("If Acme does not renew, call Dana", "Acme will renew"),
    ("Acme was not profitable in 2024", "Acme was profitable in 2025"),
    ("Acme sells in North Korea", "Acme sells in South Korea"),
    ("The old plan includes support", "The new plan includes support"),
    ("Invoice 1001 is paid", "Invoice 1002 is not paid"),
    ("Invoice 2001 is paid", "Invoice 2002 is paid"),
    ("Ticket INV-204 is open", "Ticket INV-205 is closed"),
    ("Acme escalated ticket 7", "Acme escalated ticket 8"),
    ("Server 7 is up", "Server 8 is up"),
    ("The cap is 500 dollars", "The floor is 900 dollars"),
    ("The cap is 500 dollars", "Revenue is 900 dollars"),
    ("The cap is 1,500 dollars", "The cap is $1.5k"),
    ("The cap is 900 dollars", "The cap is not 500 dollars"),
    ("The timeout is 2 minutes", "The timeout is 120 seconds"),
    ("Acme has about 500 staff", "Acme has 510 staff"),
    ("Acme has 40 seats", "Acme has 3 offices"),
    ("Acme paid $500 for hosting", "Acme paid $900 for support"),
    ("Revenue in 2024 was $5M", "Revenue in 2025 was $6M"),
    ("Revenue in 2024 was $5M", "Revenue in 2025 was $5M"),
    ("The contract renews on 2026-03-01", "The contract renews in March"),
    ("The contract renews on 03/04/2026", "The contract renews on 3 April 2026"),
    ("Acme was founded in 1998", "Acme went public in 2004"),
]


def build_index(texts):
    index = ClaimIndex()
    for n, text in enumerate(texts):
        index.add(str(n), text)
    return index


def find_conflicting_ids(index, text):
    return [conflict.other_id for conflict in index.find_conflicts(text)]


@pytest.mark.parametrize(("detector", "a", "b"), PAIRS)
def test_conflict_is_detected_in_either_order(detector, a, b):
    assert compare_claims(a, b)[0] == compare_claims(b, a)[0] == detector


@pytest.mark.parametrize(("a", "b"), COMPATIBLE)
def test_compatible_claims_do_not_conflict(a, b):
    assert compare_claims(a, b) is compare_claims(b, a) is None


def test_conflict_detail_quotes_both_claims():
    assert compare_claims("loves Thai food", "hates Thai food")[1] == "“loves” against “hates”"
    assert compare_claims("The cap is $500", "The cap is $900")[1] == "“$500” against “$900”"
    [conflict] = build_index(["The cap is $500"]).find_conflicts("The cap is $900")
    assert conflict.detail == "“$500” against “$900”"


@pytest.mark.parametrize(("detector", "a", "b"), PAIRS)
def test_conflict_is_detected_in_large_slot(detector, a, b):
    index = build_index([a, *(f"Printer {n} jams on thick paper" for n in range(20))])
    assert [conflict[:2] for conflict in index.find_conflicts(b)] == [("0", detector)]


def test_conflict_is_found_among_thousands_of_similar_claims():
    index = build_index(f"The cap for region {n} is {n + 500} dollars" for n in range(2000))
    assert find_conflicting_ids(index, "The cap for region 77 is 9 dollars") == ["77"]
    assert find_conflicting_ids(index, "The cap for region 77 is 577 dollars") == []


def test_conflict_is_found_among_many_duplicates():
    conflicting_claims = ["The cap is not high", "The cap is low", "The fee is $9"]
    index = build_index(conflicting_claims + ["The cap is high", "The fee is $5"] * 200)
    assert find_conflicting_ids(index, "The cap is high") == ["0", "1"]
    assert find_conflicting_ids(index, "The fee is $5") == ["2"]
    assert len(find_conflicting_ids(index, "The fee is $6")) == 20


@pytest.mark.parametrize("filler_count", [0, 20])
def test_removed_or_replaced_claim_stops_conflicting(filler_count):
    index = build_index(["Acme will renew"] * 2 + ["Dana likes tea"] * filler_count)
    assert sorted(find_conflicting_ids(index, "Acme will not renew")) == ["0", "1"]
    index.remove("0")
    index.add("1", "Acme will not renew")
    assert find_conflicting_ids(index, "Acme will not renew") == []
    assert find_conflicting_ids(index, "Acme will renew") == ["1"]


WORDS = sorted({word for pair in COMPATIBLE for word in " ".join(pair).split()})
TOKENS = st.sampled_from([*WORDS, *",.($-", "only", "over", "ſix", "9" * 40]) | st.text(max_size=4)


@given(st.lists(TOKENS).map(" ".join) | st.text())
def test_arbitrary_text_never_raises_or_conflicts_with_itself(text):
    assert compare_claims(text, text) is None
    assert find_conflicting_ids(build_index([text] * 10), text) == []
