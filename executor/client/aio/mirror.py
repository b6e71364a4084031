"""Builds the asynchronous form of a class of the blocking client, from that class's own methods."""

import inspect
from collections.abc import AsyncGenerator, Callable, Iterator
from functools import cache, partial, wraps
from typing import Any, get_args, get_origin

from executor.client.aio.runner import Runner
from executor.client.aio.subscription import AsyncSubscription
from executor.client.schedules import SourceSchedules
from executor.events.subscription import Subscription


class Mirror:
    def __init__(self, blocking: object, runner: Runner) -> None:
        self._blocking, self._runner = blocking, runner
        for name, part in parts_of(blocking).items():
            kind: type = type(part)
            setattr(self, name, mirror_of(kind)(part, runner))


@cache
def mirror_of(blocking: type) -> type[Mirror]:
    methods = {name: _mirrored(name, method) for name, method in methods_of(blocking).items()}
    return type(f"Async{blocking.__name__}", (Mirror,), {**methods, "__doc__": blocking.__doc__})


def parts_of(blocking: object) -> dict[str, object]:
    """Returns the groups of methods that an object has as attributes, such as the client's `schedules`."""
    return {name: part for name, part in vars(blocking).items() if not name.startswith("_")}


def methods_of(blocking: type) -> dict[str, Callable[..., Any]]:
    members = inspect.getmembers(blocking, inspect.isfunction)
    return {name: method for name, method in members if not name.startswith("_")}


def result_of(method: Callable[..., Any]) -> Any:
    """Returns the method's return type. For one in quotes, that is only its name, unless it is a group."""
    result = inspect.signature(method).return_annotation
    return SourceSchedules if result == SourceSchedules.__name__ else result


def _mirrored(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the method's asynchronous form, with its docstring and its parameters."""

    def bound(self: Mirror, /, *args: Any, **keywords: Any) -> Callable[[], Any]:
        return partial(getattr(self._blocking, name), *args, **keywords)

    async def call(self: Mirror, /, *args: Any, **keywords: Any) -> Any:
        result = await self._runner.call(bound(self, *args, **keywords))
        return AsyncSubscription(result, self._runner) if isinstance(result, Subscription) else result

    def follow(self: Mirror, /, *args: Any, **keywords: Any) -> Any:
        return self._runner.follow(bound(self, *args, **keywords))

    def select(self: Mirror, /, *args: Any, **keywords: Any) -> Any:
        return mirror_of(SourceSchedules)(bound(self, *args, **keywords)(), self._runner)

    form: Callable[..., Any] = call
    result = result_of(method)
    if get_origin(result) is Iterator:
        form, result = follow, AsyncGenerator[get_args(result)[0], None]  # type: ignore[misc]
    elif result is SourceSchedules:
        form, result = select, mirror_of(SourceSchedules)
    elif result is Subscription:
        result = AsyncSubscription
    mirrored = wraps(method)(form)
    mirrored.__annotations__ = {**method.__annotations__, "return": result}
    vars(mirrored)["__signature__"] = inspect.signature(method).replace(return_annotation=result)
    return mirrored
