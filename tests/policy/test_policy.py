import pytest

from attestory.errors import BadInput
from attestory.fixtures.scenario import BANK_DIRECTORY
from attestory.masking.names import is_secret_name
from attestory.policy.policy import CompiledPolicy, read_policy
from tests.policy_helpers import make_bank_policy

LARGE_REFUND_CONDITION = "context.request.amount_cents > 45000"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("quorum: 1", "quorum: 0", "quorum"),
        ("quorum: 1", "qorum: 1", "did you mean quorum"),
        ("expires: 4h", "expires: soon", "holds.LARGE_REFUND.expires"),
        ("  LARGE_REFUND: {", "  LARGE_REFUNDS: {", "did you mean LARGE_REFUND"),
        ("  LARGE_REFUND: {", "  refunds: {", "no forbid rule"),
        ('@id("LARGE_REFUND")', "", "no id"),
        ('@id("LARGE_REFUND")', '@id("refunds")', "two rules"),
        (LARGE_REFUND_CONDITION, "context.request.amount > 1", "did you mean amount_cents"),
        (LARGE_REFUND_CONDITION, "context.requets.purpose > 1", "did you mean request"),
        (LARGE_REFUND_CONDITION, 'context.request.amount_cents == "1"', "never matches"),
        (LARGE_REFUND_CONDITION, "[1, 2].contains(context.request.purpose)", "never matches"),
        (LARGE_REFUND_CONDITION, "context.request.amount_cents >", "Cedar cannot read"),
        (LARGE_REFUND_CONDITION, "(" * 5000 + "true" + ")" * 5000, "nested deeper"),
        (LARGE_REFUND_CONDITION, " || ".join(["true"] * 50_000), "terms"),
        (LARGE_REFUND_CONDITION, "context" + ".a" * 50_000, "steps"),
        ("customer_id: string", "customer_id: string, api_key: string", "secret"),
        ("customer_id: string", "customer_id: text", "fields"),
        ("amount_cents: integer", "amount_cents: string", "always integer"),
        ("risk: financial-loss", "cosmetic: [amount_cents]", "affects the verdict"),
        ("risk: financial-loss", "risk: a\n    risk: b", "line 10: the key 'risk' is repeated"),
        ("[refund.create]", '["refund.?"]', "only wildcard"),
    ],
    ids=lambda value: value[:24],
)
def test_read_policy_rejects_invalid_policy(tmp_path, old, new, message):
    text = (BANK_DIRECTORY / "policy.yaml").read_text()
    assert old in text
    (tmp_path / "p.yaml").write_text(text.replace(old, new))
    with pytest.raises(BadInput, match=rf"p\.yaml: .*{message}"):
        read_policy(tmp_path / "p.yaml")


def test_server_evaluates_rule_of_maximum_length(bank):
    condition = " || ".join(f"context.request.amount_cents == {n}" for n in range(1, 200))
    rule = f'@id("LISTED") forbid (principal, action, resource) when {{ {condition} }};'
    bank.owner.set_policy(make_bank_policy(more_rules=rule))
    assert bank.request_refund(amount_cents=199).reason == "LISTED"
    assert bank.request_refund(amount_cents=200).permitted


def test_rule_splitting_ignores_semicolons_in_strings_and_comments(bank):
    rules = "".join(
        f"""// no; really "no
        @id("N{n}") forbid (principal, action, resource)
        when {{ context.request.purpose == "a;\\"//" }};"""
        for n in range(12)
    )
    policy = make_bank_policy()
    bank.owner.set_policy(make_bank_policy(rules=f"{rules}{policy.rules} // the end; yes"))
    assert bank.request_refund(amount_cents=46_000).decision == "HOLD"


def test_action_patterns_merge_with_most_specific_first():
    actions = {
        "*": {"risk": "low", "fields": {"a": "string"}, "cosmetic": ["b"]},
        "refund.*": {"risk": "high", "fields": {"b": "integer"}},
    }
    spec = CompiledPolicy(make_bank_policy(actions=actions)).get_spec("refund.create")
    assert (spec.risk, spec.fields, spec.cosmetic) == ("high", {"a": "string", "b": "integer"}, ())


def test_is_secret_name_classifies_field_names():
    secret_names = [
        "api_key",
        "apiKey",
        "X-Api-Key",
        "APIKEY",
        "password",
        "client_secret",
        "Authorization",
        "GITHUB_TOKEN",
        "auth_header",
        "X-Auth-Key",
        "Ocp-Apim-Subscription-Key",
        "otp_code",
        "seed_phrase",
    ]
    non_secret_names = [
        "max_tokens",
        "key",
        "author",
        "shipping",
        "secretary",
        "customer_id",
        "tokenizer",
        "bypass",
        "idempotency_key",
    ]
    assert [
        name for name in secret_names + non_secret_names if is_secret_name(name)
    ] == secret_names


@pytest.mark.parametrize("style", [">", ">-", ""])
def test_read_policy_rejects_comment_in_folded_rules(tmp_path, style):
    lines = [
        "permit (principal, action, resource);",
        "// Never on production",
        '@id("NO") forbid (principal, action, resource);',
    ]
    file = tmp_path / "p.yaml"
    file.write_text("\n  ".join([f"id: p\nrules: {style}", *lines]))
    with pytest.raises(BadInput, match=r"write `rules: \|`"):
        read_policy(file)
    file.write_text("\n  ".join([f"id: p\nrules: {style}", *lines[::2]]))
    assert CompiledPolicy(read_policy(file)).rules.forbid_ids == ["NO"]
    file.write_text("\n  ".join(["id: p\nrules: |", *lines]))
    assert CompiledPolicy(read_policy(file)).rules.forbid_ids == ["NO"]
