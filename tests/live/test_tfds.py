"""Reading prepared directories, against TensorFlow Datasets itself."""

import json
import shutil
from operator import itemgetter

import numpy as np
import pytest
from support import FIXTURES, exact, plain

import ingest
from ingest.values.structure import map_structure
from tools import generate_tfds_fixture as source


@pytest.fixture(scope="module")
def tfds(tensorflow):
    module = pytest.importorskip("tensorflow_datasets")
    module.core.utils.gcs_utils._is_gcs_disabled = True  # or it looks names up online
    return module


def theirs(tfds, folder, split, **options):
    in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    builder = tfds.builder_from_directory(str(folder))
    return builder.as_dataset(split=split, read_config=in_order, **options)


def as_numpy(tf, value):
    if isinstance(value, dict):
        return {key: as_numpy(tf, value[key]) for key in sorted(value)}
    if isinstance(value, tf.data.Dataset):
        return [as_numpy(tf, step) for step in value]
    if isinstance(value, tf.RaggedTensor):
        return ingest.RaggedTensor(as_numpy(tf, value.values), value.row_splits.numpy())
    return value.numpy()


def with_separate_steps(episode):
    steps = episode["steps"]
    indices = range(len(steps["is_last"]))
    return episode | {"steps": [map_structure(itemgetter(index), steps) for index in indices]}


def test_features_match(tensorflow, tfds):
    expected = [as_numpy(tensorflow, it) for it in theirs(tfds, FIXTURES / "tfds", "train")]
    found = map(with_separate_steps, ingest.read(FIXTURES / "tfds", "train"))
    assert exact(list(found)) == exact(expected)


def test_splits_match(tfds, tmp_path):
    kinds = tfds.features.FeaturesDict({"id": np.int64})
    splits = {"a": [{"id": n} for n in range(37)], "b": [{"id": -n} for n in range(5)]}
    folder = source.prepare(tmp_path, kinds, splits, 4)
    for split in (
        "a[:50%]",
        "a[50%:]",
        "a[-33%:-10%]",
        "b+a[3:-20]",
        "a[1shard:3shard]",
        "a[2shard]",
    ):
        expected = list(theirs(tfds, folder, split).as_numpy_iterator())
        assert plain(ingest.read(folder, split)) == plain(expected), split


def test_the_earlier_form_of_features_matches(tfds, tmp_path):
    folder = shutil.copytree(FIXTURES / "tfds", tmp_path / "copy")
    kinds = source.features()
    earlier = {"type": "FeaturesDict", "content": {name: kinds[name].to_json() for name in kinds}}
    (folder / "features.json").write_text(json.dumps(earlier))
    assert repr(list(ingest.read(folder, "test"))) == repr(
        list(ingest.read(FIXTURES / "tfds", "test"))
    )


def test_a_real_rlds_directory_matches(tensorflow, tfds, corpus):
    (folder,) = (path.parent for path in corpus.glob("*/bridge_dataset/*/features.json"))
    names = [f"image_{index}" for index in range(4)]
    encoded = {"steps": {"observation": dict.fromkeys(names, tfds.decode.SkipDecoding())}}
    expected = [as_numpy(tensorflow, it) for it in theirs(tfds, folder, "all", decoders=encoded)]
    found = map(with_separate_steps, ingest.read(folder, "all", decode_images=False))
    assert len(expected) == 6 and exact(list(found)) == exact(expected)
    for step in (step for episode in expected for step in episode["steps"]):
        for name in names:
            jpeg = step["observation"][name]
            image = tensorflow.io.decode_jpeg(jpeg, 3, dct_method="INTEGER_ACCURATE")
            step["observation"][name] = image.numpy()
    assert exact(list(map(with_separate_steps, ingest.read(folder, "all")))) == exact(expected)
