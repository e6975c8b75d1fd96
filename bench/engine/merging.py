"""How a search asks for model calls, and the loop that merges the requests of many searches."""

from collections.abc import Callable, Coroutine, Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..errors import FatalError

Service = Callable[[list[Any]], Iterable[Any]]


@dataclass
class Ask[Answer]:
    service: Service
    items: Sequence[Any]
    patient: bool

    def __await__(self) -> Generator[Ask[Answer], list[Answer], list[Answer]]:
        return (yield self) if self.items else []


def merged[Item, Answer](
    service: Callable[[list[Item]], Iterable[Answer]], items: Sequence[Item], patient: bool = False
) -> Ask[Answer]:
    """Await this for `service(items)`, made in one call with the items of other examples.

    A `patient` request waits until no other kind is pending, so that it gets the fullest batch.
    """
    return Ask(service, items, patient)


def blocking[Answer](coroutine: Coroutine[Any, Any, Answer]) -> Answer:
    """Runs a coroutine to its end with no merging, for callers that cannot `await`."""
    ((_, result),) = run_merged([(None, coroutine, 0)], 1, 0)
    if isinstance(result, Exception):
        raise result
    return result


def run_merged(
    searches: Iterable[tuple[Hashable, Coroutine[Any, Any, Any], int]],
    max_in_flight: int,
    max_size: int,
    on_call: Callable[[], None] = lambda: None,
) -> Iterator[tuple[Any, Any]]:
    """Takes (key, coroutine, size), and yields each key with what its coroutine returned or raised.

    No search starts while those in flight have a summed size above `max_size`.
    """
    upcoming = iter(searches)
    in_flight: dict[Coroutine[Any, Any, Any], tuple[Hashable, int]] = {}
    waiting: dict[Service, list[tuple[Coroutine[Any, Any, Any], Ask[Any]]]] = {}
    size = 0

    def resume(search: Coroutine[Any, Any, Any], answer: Any) -> Iterator[tuple[Any, Any]]:
        nonlocal size
        try:
            request = search.throw(answer) if isinstance(answer, Exception) else search.send(answer)
            if not isinstance(request, Ask):
                raise TypeError("an attack may await only its target and bench.merged, not asyncio")
        except FatalError:
            raise
        except Exception as ending:
            key, own_size = in_flight.pop(search)
            size -= own_size
            yield key, ending.value if isinstance(ending, StopIteration) else ending
        else:
            waiting.setdefault(request.service, []).append((search, request))

    while True:
        while len(in_flight) < max_in_flight and size <= max_size and (entry := next(upcoming, None)):
            key, search, own_size = entry
            in_flight[search] = key, own_size
            size += own_size
            yield from resume(search, None)
        if not waiting:
            return
        service = max(waiting, key=lambda each: (not waiting[each][0][1].patient, len(waiting[each])))
        searches_served, requests = zip(*waiting.pop(service), strict=True)
        for search, answer in zip(searches_served, _serve(service, requests), strict=True):
            yield from resume(search, answer)
        on_call()


def _serve(service: Service, requests: Sequence[Ask[Any]]) -> list[Any]:
    """An answer or an exception for each request. One that fails does not take the others with it."""
    try:
        items = [item for request in requests for item in request.items]
        answers = list(service(items))
        if len(answers) != len(items):
            raise ValueError(f"{len(answers)} answers came back for {len(items)} items")
    except FatalError:
        raise
    except Exception as error:
        if len(requests) == 1:
            return [error]
    else:
        remaining = iter(answers)
        return [list(islice(remaining, len(request.items))) for request in requests]
    return [_serve(service, [request])[0] for request in requests]
