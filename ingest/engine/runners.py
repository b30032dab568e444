"""Work that may be carried out in other processes, or on other machines."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

# Like `map`: calls a function on each unit, anywhere, and gives the results in order.
Runner: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
