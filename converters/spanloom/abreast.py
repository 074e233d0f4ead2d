"""Running several conversions abreast: one stage of each, then the next stage of each.

One trace passes through more machine code than a processor's caches hold. When a few traces take each stage in turn,
its code is still at hand for all but the first. A conversion is written as a generator that yields between its stages.
"""

from collections import deque
from collections.abc import Generator, Iterable
from itertools import zip_longest

type Staged[T] = Generator[None, None, T]
"""Work that pauses between its stages, and returns its result."""


def alone[T](work: Staged[T]) -> T:
    while True:
        try:
            next(work)
        except StopIteration as end:
            result: T = end.value
            return result


def abreast(works: Iterable[Staged[None]]) -> None:
    """Those with equally many stages end in the order in which they are given."""
    deque(zip_longest(*works), maxlen=0)
