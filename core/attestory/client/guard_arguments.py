"""Convert a guarded call's arguments to request fields, so the gate judges what the
function gets.
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from attestory.client.json_values import convert_to_json
from attestory.errors import BadInput
from attestory.parsing.input_files import format_suggestion

RequestFactory = Callable[..., Mapping[str, Any]]

_AUTHORITY_FIELDS = frozenset({"action", "agent_id", "tenant", "mandate_id", "mandate"})
"""These select who acts and under which mandate, which a tool's caller must not control."""


def make_request_builder(
    function: Callable[..., Any],
    fixed_fields: Mapping[str, Any],
    request_factory: RequestFactory | None,
    exclude: Collection[str],
) -> Callable[..., dict[str, Any]]:
    """Return a function from the arguments of `function` to the JSON fields of its request."""
    if request_factory and exclude:
        raise TypeError("give `request` or `exclude`, not both: `request` chooses every field")
    bind_arguments = request_factory or _make_argument_binder(function, exclude)
    remediation = "" if request_factory else '; leave it out with guard(..., exclude=["{}"])'

    def build_request(*args: Any, **kwargs: Any) -> dict[str, Any]:
        fields = _convert_fields(bind_arguments(*args, **kwargs), remediation)
        if not request_factory:
            fields = _separate_tool_data(fields, has_fixed_id="request_id" in fixed_fields)
        return _merge_fields(_convert_fields(fixed_fields, ""), fields)

    return build_request


def _make_argument_binder(function: Callable[..., Any], exclude: Collection[str]) -> RequestFactory:
    if isinstance(function, partial):  # a partial's signature omits its bound arguments
        binder = _make_argument_binder(function.func, exclude)
        return partial(binder, *function.args, **function.keywords)
    signature = inspect.signature(function)
    parameters = signature.parameters
    variadic = next((n for n, p in parameters.items() if p.kind is p.VAR_KEYWORD), None)
    for name in exclude:
        if name not in parameters and not variadic:
            raise TypeError(
                f"exclude: there is no parameter {name}{format_suggestion(name, parameters)}"
            )

    def bind_arguments(*args: Any, **kwargs: Any) -> dict[str, Any]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        fields: dict[str, Any] = {}
        for index, (name, value) in enumerate(bound.arguments.items()):
            if name in exclude:
                continue
            if name == variadic:
                fields = _merge_fields(fields, {k: v for k, v in value.items() if k not in exclude})
            elif index or not (name == "self" or (name == "cls" and isinstance(value, type))):
                fields[name] = value
        return fields

    return bind_arguments


def _convert_fields(fields: Mapping[str, Any], remediation: str) -> dict[str, Any]:
    converted = {}
    for name, value in fields.items():
        try:
            converted[name] = convert_to_json(value, 1)
        except (TypeError, ValueError, RecursionError) as error:
            raise BadInput(
                f"`{name}` cannot be written as JSON: {error}{remediation.format(name)}"
            ) from None
    return converted


def _separate_tool_data(fields: dict[str, Any], *, has_fixed_id: bool) -> dict[str, Any]:
    """Move each argument whose name is a reserved request field into `arguments`.

    All others stay where rules and mandate limits read them. An approval does not bind the request
    id, so a `request_id` argument that serves as the id is copied into `arguments`, which it binds.
    """
    names = _AUTHORITY_FIELDS & fields.keys()
    request_id = fields.get("request_id")
    if request_id is not None:
        names |= {"request_id"}
    if not isinstance(fields.get("relies_on", []), list):
        names |= {"relies_on"}
    if names:
        names |= {"arguments"}
    request = {k: v for k, v in fields.items() if k not in names and k != "request_id"}
    if names:
        request["arguments"] = {k: v for k, v in fields.items() if k in names}
    if request_id is not None and not has_fixed_id:
        request["request_id"] = str(request_id) if type(request_id) is int else request_id
    return request


def _merge_fields(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    if duplicates := first.keys() & second.keys():
        raise BadInput(
            f"the request would have `{min(duplicates)}` twice; rename it with `request=`"
        )
    return {**first, **second}
