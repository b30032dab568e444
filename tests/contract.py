"""What every operator promises, whatever it computes."""

import itertools

import cloudpickle
import numpy as np
from support import exact, plain

import ingest
from ingest.engine.context import Context, Settings
from ingest.engine.iterator import DatasetIterator
from ingest.engine.probing import learn_spec
from ingest.values.specs import spec_of
from ingest.values.structure import flatten, map_structure

SETTINGS = [
    Settings(),
    Settings(optimise=False, cores=1),
    Settings(chunk_rows=1, block_bytes=1),
    Settings(chunk_rows=3, block_bytes=50, cores=3),
]
LIMIT = 200


def iterate(dataset, settings):
    return DatasetIterator(dataset._plan, Context(settings))


def step(iterator):
    try:
        return next(iterator)
    except StopIteration:
        raise
    except Exception as error:
        return type(error)


def stream(iterator, limit=LIMIT):
    """The elements, with the class of each error in its place."""
    return list(itertools.islice(iter(lambda: [step(iterator)], None), limit))


def check_contract(build, expected, *, resumable=True):
    """`build()` makes a dataset that gives `expected`: plain values, and error classes in place.

    An endless dataset is compared on its first LIMIT elements.
    """
    elements = [item for (item,) in stream(iter(build()))]
    assert plain(elements) == expected
    wanted = [exact([element]) for element in elements]
    for settings in SETTINGS:
        assert list(map(exact, stream(iterate(build(), settings)))) == wanted, settings
    copy = cloudpickle.loads(cloudpickle.dumps(build()))
    assert list(map(exact, stream(iter(copy)))) == wanted
    _check_declarations(build(), elements)
    _check_ownership(build, wanted)
    if resumable:
        for saving, restoring in (SETTINGS[0], SETTINGS[3]), (SETTINGS[3], SETTINGS[1]):
            _check_resume(build, wanted, saving, restoring)


def _check_resume(build, wanted, saving, restoring):
    iterator = iterate(build(), saving)
    for done in range(min(len(wanted) + 2, 40)):
        resumed = iterate(build(), restoring)
        resumed.set_state(iterator.get_state())
        resumed.set_state(resumed.get_state())
        assert list(map(exact, stream(resumed, LIMIT - done))) == wanted[done:], done
        stream(iterator, 1)


def _check_declarations(dataset, elements):
    data = [element for element in elements if not isinstance(element, type)]
    cardinality = dataset._plan.cardinality()
    if len(data) == len(elements) and cardinality != -2:
        assert len(data) == (LIMIT if cardinality == -1 else min(cardinality, LIMIT))
    if not data or isinstance(elements[0], type):
        return

    def check(declared, leaf):
        if not isinstance(leaf, ingest.Dataset):
            found = spec_of(leaf)
            assert declared.dtype == found.dtype
            assert declared.shape.is_compatible_with(found.shape)

    spec = dataset._plan.spec(learn_spec)
    for element in data:
        map_structure(check, spec, element)


def _check_ownership(build, wanted):
    """Overwriting each element changes neither a later one nor the next pass."""
    dataset = build()
    iterator = iter(dataset)
    for expected in wanted:
        element = step(iterator)
        assert exact([element]) == expected
        for leaf in flatten(element):
            for array in _arrays(leaf):
                array[...] = b"spoiled" if array.dtype == object else 99
    again = DatasetIterator(dataset._plan, epoch=0)
    assert list(map(exact, stream(again))) == wanted


def _arrays(leaf):
    if isinstance(leaf, ingest.RaggedTensor):
        return [leaf.flat_values, *leaf.nested_row_splits]
    if isinstance(leaf, ingest.SparseTensor):
        return [leaf.indices, leaf.values, leaf.dense_shape]
    return [leaf] if isinstance(leaf, np.ndarray) else []
