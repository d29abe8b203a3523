"""Prefetch the next page of a long read while the caller processes the current one."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor


def prefetch_pages[T](pages: Iterator[T]) -> Iterator[T]:
    page, pool = next(pages, None), ThreadPoolExecutor(1)
    try:
        while page is not None:
            next_page = pool.submit(next, pages, None)
            yield page
            page = next_page.result()
    finally:
        pool.shutdown(wait=False)  # closing the workspace cancels an abandoned prefetch
