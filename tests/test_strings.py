"""Making bytes objects from spans."""

import numpy as np
import pytest

from ingest.values.spans import Spans


@pytest.mark.parametrize("longest", [1, 3, 9, 20, 5000])
def test_spans_give_their_own_bytes(longest):
    rng = np.random.default_rng(longest)
    # Mostly zeros, so that strings differ in one place or only in their length.
    words = [bytes(rng.random(rng.integers(longest + 1)) < 0.1) for _ in range(40)]
    strings = [words[index] for index in rng.integers(len(words), size=3000)]
    data = np.frombuffer(b"".join(strings), np.uint8)
    assert Spans.of_packed(data, np.array(list(map(len, strings)))).rows() == strings
