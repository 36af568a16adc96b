"""Run a function on blocks of rows, in threads that last only as long as the call."""

from collections.abc import Callable, Sequence


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> list[Result]:
    """Return `function(item)` for each item, in order, and raise the error of the first to fail."""
    if n_threads == 1:
        return list(map(function, items))
    from concurrent.futures import ThreadPoolExecutor  # Slow to import, for a short command.

    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))
