"""Reading every page of one of MLflow's searches while others write.

MLflow pages by offset, so if one result leaves the search between two pages, another is skipped. Here each page starts
at the time at which the last one ended.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

PAGE = 1000
T = TypeVar("T")
Search = Callable[[str, str | None], tuple[Sequence[T], str | None]]
"""Takes a further condition and a page's token. Gives a page, the earliest first, and the next one's token."""


def run_pages(client: Any, experiment_id: str, view_type: Any, condition: str = "") -> Iterator[list[Any]]:
    def search(further: str, token: str | None) -> tuple[Sequence[Any], str | None]:
        both = " AND ".join(filter(None, [condition, further]))
        page = client.search_runs([experiment_id], both, view_type, PAGE, ["attributes.start_time ASC"], token)
        return page, page.token

    return pages_by_time(search, "attributes.start_time", lambda run: (run.info.start_time or 0, run.info.run_id))


def pages_by_time(search: Search[T], attribute: str, time_and_id: Callable[[T], tuple[int, str]]) -> Iterator[list[T]]:
    """Each result once. `attribute` is the time by which `search` sorts."""
    seen: set[str] = set()

    def unseen(page: Sequence[T]) -> list[T]:
        new = [result for result in page if time_and_id(result)[1] not in seen]
        seen.update(time_and_id(result)[1] for result in new)
        return new

    def all_at(time: int) -> Iterator[list[T]]:
        """More than a page at one time can only be read by offset, and so are read until a pass finds nothing new."""
        before = None
        while before != len(seen):
            before, token = len(seen), None
            while True:
                page, token = search(f"{attribute} = {time}", token)
                yield unseen(page)
                if not token:
                    break

    condition, token = "", None
    while True:
        page, token = search(condition, token)
        yield unseen(page)
        if not token:
            return
        if not page:  # a server with a login takes out of a page what the user may not see
            continue
        first, last = time_and_id(page[0])[0], time_and_id(page[-1])[0]
        if first == last:
            yield from all_at(last)
        condition, token = f"{attribute} {'>' if first == last else '>='} {last}", None
