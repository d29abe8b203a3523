"""A cached policy decision always equals the result of evaluating Cedar."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attestory.policy.rules import RuleSet

PATHS = [f"context.{root}.{name}" for root in ("request", "record") for name in "abs"]
LITERALS = ["0", "1", "2", "-1", "true", '"x"', '"1"', "9223372036854775807", '["x", "y"]']
atoms = st.sampled_from([*PATHS, *PATHS, *LITERALS, "context.permitted_cents", "context.record"])
terms = st.recursive(
    atoms,
    lambda term: st.tuples(term, st.sampled_from("+-*"), term).map(" ".join).map("({})".format),
    max_leaves=2,
)
predicates = st.one_of(
    st.tuples(terms, st.sampled_from(["==", "!=", "<", "<=", ">", ">="]), terms).map(" ".join),
    st.tuples(
        st.sampled_from(["context.request", "context.record", *PATHS]), st.sampled_from("abs")
    ).map(" has ".join),
    st.sampled_from(PATHS).map('{} like "x*"'.format),
    st.tuples(atoms, atoms).map(lambda pair: "({}).contains({})".format(*pair)),
    st.sampled_from(
        ["context has record", 'principal == Agent::"one"', "(context has record) == true", *PATHS]
    ),
)
conditions = st.recursive(
    predicates.map("({})".format),
    lambda part: st.one_of(
        st.tuples(part, st.sampled_from(["&&", "||"]), part).map(" ".join).map("({})".format),
        part.map("(!{})".format),
        st.tuples(part, part, part).map(lambda p: "(if {} then {} else {})".format(*p)),
    ),
    max_leaves=4,
)
scopes = st.sampled_from(
    [
        "action",
        'action == Action::"pay"',
        'action in [Action::"pay", Action::"z"]',
        'action in Action::"read"',
    ]
)
values = st.sampled_from(
    [0, 1, 2, 1, 2, 2**53 - 1, True, False, "x", "xy", "1", ["x", "y"], ["y", "x"]]
)
contexts = st.tuples(
    st.fixed_dictionaries(
        {
            "agent_id": st.sampled_from(["one", "one", "two"]),
            "tenant": st.just("t"),
            "action": st.sampled_from(["pay", "pay", "read"]),
        },
        optional=dict.fromkeys("abs", values),
    ),
    st.none() | st.dictionaries(st.sampled_from("abs"), values | st.sampled_from([0.5, {"a": 1}])),
    st.sampled_from([0, 1, 2, 2**63]),
)


@settings(max_examples=60, deadline=None)
@given(conditions, conditions, conditions, scopes, st.lists(contexts, min_size=20, max_size=40))
def test_cached_decisions_match_cedar(permit, forbid, hold, scope, inputs):
    text = f"""permit (principal, action, resource) when {{ {permit} }};
        @id("NO") forbid (principal, {scope}, resource) when {{ {forbid} }};
        @id("WAIT") forbid (principal, action, resource) unless {{ {hold} }};"""
    cached_rules = RuleSet(text, frozenset({"WAIT"}), [])
    uncached_rules = RuleSet(text, frozenset({"WAIT"}), [])
    for request, record, permitted_cents in inputs:
        uncached_rules._cached_results.clear()
        expected = uncached_rules.evaluate(request, record, permitted_cents)
        actual = cached_rules.evaluate(request, record, permitted_cents)
        assert actual.effect == expected.effect
        assert actual.effect == "error" or actual == expected


A, B = "context.request.a", "context.record.b"
ABSENT = object()
EDGE_VALUES = [ABSENT, 0, 1, 2, 2**53 - 1, True, "x", "1", ["x", "y"], ["y", "x"]]
PREDICATES = [
    *(f"{A} {sign} {B}" for sign in ("==", "!=", "<", "<=", ">", ">=")),
    *(f"{A} {sign} {B} < 2" for sign in "+-*"),
    f"{A} - {B} > 0",
    f"{A} * 2048 > {B}",
    f"{A} * {B} > 0",
    f'{A} == ["x", "y"]',
    f"{A} == context.request.s",
    f'{A} like "x*"',
    f"{A}.contains({B})",
    f"[{A}].contains({B})",
    "context.request has a",
    "context.record has b",
    f"{B} has a",
    "(context.request has a) == (context.record has b)",
    f"if {A} == 1 then {B} == 1 else {B} == 2",
    f"!({A} == 1 || {B} == 1)",
    f"{{Value: {A}}}.Value == {B}",
    'principal == Agent::"one"',
    'resource == Tenant::"t"',
    'action == Action::"pay"',
    "context.permitted_cents > 0",
]
SCOPES = ['action == Action::"pay"', 'action in [Action::"z", Action::"pay"]']


def iter_adjacent_contexts():
    """Yield contexts that differ in a single value.

    Random contexts rarely do, and an incorrect cache key fails on such pairs.
    """
    caller = {"agent_id": "one", "tenant": "t", "action": "pay", "s": ["x", "y"]}
    for a, b in product(EDGE_VALUES, [*EDGE_VALUES, {"a": 1}, 0.5]):
        yield caller | ({} if a is ABSENT else {"a": a}), {} if b is ABSENT else {"b": b}, 1
    for other in ("agent_id", "tenant", "action"):
        yield caller | {"a": 1, other: "other"}, {"b": 1}, 1
    yield from ((caller | {"a": 1}, {"b": 1}, cents) for cents in (0, 2**63))
    yield caller | {"a": 1}, None, 1


def make_rules(predicate, scope):
    text = f"""permit (principal, action, resource);
        @id("NO") forbid (principal, {scope}, resource) when {{ {predicate} }};"""
    return RuleSet(text, frozenset(), [])


CASES = [*product(PREDICATES, ["action"]), *product([f"{A} == 1"], SCOPES)]


@pytest.mark.parametrize(("predicate", "scope"), CASES)
def test_equal_cache_keys_imply_equal_cedar_effects(predicate, scope):
    rules, effects = make_rules(predicate, scope), {}
    for request, record, cents in iter_adjacent_contexts():
        context = {"request": request, "permitted_cents": cents}
        context |= {} if record is None else {"record": record}
        if (cache_key := rules._cache_keys.build_key(context)) is not None:
            effect = rules.call_cedar(context).effect
            assert effects.setdefault(cache_key, effect) == effect, context


def test_equivalent_requests_evaluate_cedar_once(monkeypatch):
    rules = RuleSet(
        "permit (principal, action, resource) when { context.request.a < 50 };", frozenset(), []
    )
    evaluated_contexts, original_evaluate = [], rules.call_cedar
    monkeypatch.setattr(
        rules,
        "call_cedar",
        lambda context: evaluated_contexts.append(context) or original_evaluate(context),
    )
    caller = {"agent_id": "one", "tenant": "t", "action": "pay"}
    effects = [rules.evaluate(caller | {"a": a}, None, 0).effect for a in range(100)]
    assert effects == ["permit"] * 50 + ["unpermitted"] * 50
    assert len(evaluated_contexts) == 2
