"""An operation is defined once, as a typed function. Routes and clients derive from it."""

import inspect
from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property, partial
from typing import (
    Any,
    Concatenate,
    Protocol,
    Self,
    get_args,
    get_type_hints,
    overload,
)

import msgspec

from attestory.operations.access import Access, CallContext

OPERATIONS: dict[str, Operation[..., Any]] = {}


class Caller(Protocol):
    def call[**P, R](
        self, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...


class Operation[**P, R]:
    """A typed operation. As a client attribute, it is a method with the function's parameters."""

    def __init__(
        self, name: str, function: Callable[..., Any], access: Access, *, queued: bool
    ) -> None:
        self.name, self.access, self.queued = name, access, queued
        self.__doc__ = inspect.getdoc(function)
        self._function = function
        OPERATIONS[self.name] = self

    @cached_property
    def input_type(self) -> type[msgspec.Struct]:
        hints = get_type_hints(self._function, include_extras=True)
        fields: list[Any] = [
            (p.name, hints[p.name]) if p.default is p.empty else (p.name, hints[p.name], p.default)
            for p in list(inspect.signature(self._function).parameters.values())[1:]
        ]
        name = f"{self.name.title().replace('_', '')}Input"
        return msgspec.defstruct(name, fields, forbid_unknown_fields=True, omit_defaults=True)

    @cached_property
    def output_type(self) -> Any:
        return_type = get_type_hints(self._function, include_extras=True)["return"]
        return get_args(return_type)[0] if self.queued else return_type

    def run_handler(self, call: CallContext, arguments: msgspec.Struct) -> Any:
        """A queued operation returns a Future immediately. Any other may block."""
        self.access.check_caller(call)
        return self._function(call, *msgspec.structs.astuple(arguments))

    def bind(self, client: Caller) -> Callable[P, R]:
        """Return a function that calls this operation through `client`."""
        method: Callable[..., R] = partial(client.call, self)
        return method

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: Caller, owner: type) -> Callable[P, R]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else self.bind(client)


def operation[**P, R](
    name: str,
    access: Access,
) -> Callable[[Callable[Concatenate[CallContext, P], R]], Operation[P, R]]:
    return lambda function: Operation(name, function, access, queued=False)


def queued[**P, R](
    name: str,
    access: Access,
) -> Callable[[Callable[Concatenate[CallContext, P], Future[R]]], Operation[P, R]]:
    """Register an operation that returns a Future, and so occupies no thread while it waits."""
    return lambda function: Operation(name, function, access, queued=True)
