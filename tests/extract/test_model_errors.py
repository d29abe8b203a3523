"""Stop reasons, exhausted quotas and token limits, as each model API defines them."""

from pathlib import Path

import pytest

from attestory.errors import Unavailable
from attestory.extract.models import MAX_TOKENS
from tests.extract.mock_model_server import ErrorResponse, StoppedReply, make_reply

FACT = ("Ada Quill works for Initech.", "Ada Quill", "works-for", "Initech")


@pytest.fixture(autouse=True)
def document(no_hosted_model):
    Path("a.md").write_text(FACT[0])


@pytest.mark.parametrize(
    ("provider", "reason"),
    [
        ("anthropic", "schema_enforcement_failed"),
        ("anthropic", "pause_turn"),
        ("anthropic", None),
        ("openai", "tool_calls"),
        ("openai", "not_yet_invented"),
    ],
)
def test_reply_with_abnormal_stop_reason_is_discarded_and_not_cached(
    owner, server, provider, reason
):
    server.queue_responses(StoppedReply(reason, make_reply(FACT)), make_reply(FACT))
    [result] = owner.extract("a.md", server.make_model(provider), apply=True)
    assert (result.state, result.items) == ("incomplete", [])
    assert str(reason) in result.problems[0]
    assert owner.extract("a.md", server.make_model(provider))[0].state == "read"
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("provider", "error"),
    [
        ("openai", ErrorResponse(429, fields={"type": "insufficient_quota"})),
        ("openai", ErrorResponse(429, fields={"code": "credit_balance_exhausted"})),
        ("openai", ErrorResponse(429, fields={"code": "project_spend_limit_exceeded"})),
        ("openai", ErrorResponse(429, fields={"code": "organization_usage_limit_exceeded"})),
        (
            "anthropic",
            ErrorResponse(429, fields={"details": {"error_code": "enforced_spend_limit_reached"}}),
        ),
        ("anthropic", ErrorResponse(400, "Your credit balance is too low to access the API.")),
        (
            "anthropic",
            ErrorResponse(400, "You have reached your specified workspace API usage limits."),
        ),
    ],
)
def test_exhausted_quota_aborts_without_retry(owner, server, provider, error):
    server.respond = lambda prompt: error
    with pytest.raises(Unavailable, match=r"quota or credit .* is exhausted"):
        owner.extract("a.md", server.make_model(provider))
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("provider", "parameter"), [("ollama", "max_tokens"), ("openai", "max_completion_tokens")]
)
def test_token_limit_uses_provider_parameter_name(owner, server, provider, parameter):
    owner.extract("a.md", server.make_model(provider))
    [request] = server.requests
    assert {k: v for k, v in request.items() if k.startswith("max_")} == {parameter: MAX_TOKENS}
