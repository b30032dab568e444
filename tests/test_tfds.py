"""Directories prepared by TensorFlow Datasets, which wrote the fixture from known examples."""

import json
import shutil

import numpy as np
import pytest
from contract import check_contract
from support import FIXTURES, exact, example, framed, plain, until_error, write_records

import ingest
from ingest.errors import DataLossError, InvalidArgumentError, NotFoundError
from ingest.values.structure import map_structure
from tools import generate_tfds_fixture as source

SAMPLE = FIXTURES / "tfds"


def ids(split, folder=SAMPLE):
    return [int(element["id"]) for element in ingest.read(folder, split, columns=["id"])]


def as_lists(value):
    if isinstance(value, dict):
        return {key: as_lists(child) for key, child in value.items()}
    if isinstance(value, (list, np.ndarray, ingest.RaggedTensor)):
        return list(map(as_lists, value))
    return value.encode() if isinstance(value, str) else plain(value)


def test_every_kind_of_feature_gives_what_was_put_in():
    pytest.importorskip("PIL")
    dataset = ingest.read(SAMPLE, "train")
    assert len(dataset) == 10
    for index, element in enumerate(dataset):
        expected = source.example(index)
        expected["steps"] = map_structure(lambda *values: list(values), *expected["steps"])
        assert as_lists(element) == as_lists(expected)
    dtypes = {name: element[name].dtype for name in ("id", "large", "half", "depth", "raw")}
    assert list(dtypes.values()) == ["int32", "uint64", "float16", "uint16", "float64"]
    assert dataset.element_spec["steps"]["observation"]["camera"].shape == (None, 2, 2, 3)
    assert next(iter(dataset))["points"].shape == (0, 2)


def test_the_contract_holds():
    expected = [
        {"label": n % 3, "steps": {"is_last": [False] * (n % 4) + [True]}, "words": words}
        for n in range(2, 8)
        for words in [source.example(n)["words"]]
    ]
    columns = ["words", "steps/is_last", "label"]
    check_contract(lambda: ingest.read(SAMPLE, "train[2:80%]", columns=columns), expected)


def test_images_can_stay_encoded():
    element = next(iter(ingest.read(SAMPLE, "train[1:]", decode_images=False)))
    assert element["image"].startswith(b"\x89PNG")
    assert [frame[:4] for frame in element["steps"]["observation"]["camera"]] == [b"\x89PNG"] * 2


def test_sequences_batch_with_padding():
    (batch,) = ingest.read(SAMPLE, "test", columns=["objects/area", "fixed"]).padded_batch(3)
    assert plain(batch) == {
        "fixed": [[0, 1, 2], [1, 1, 2], [2, 1, 2]],
        "objects": {"area": [[0, 0], [1.5, 0], [1.5, 1.5]]},
    }


SPLITS = {
    "train[:25%]": [0, 1],
    "train[25%:35%]": [2, 3],
    "train[-10%:]": [9],
    "train[-1%:]": [],
    "train[:-8]": [0, 1],
    "train[1shard:2shard]": [3, 4, 5, 6],
    "test + train[9:]": [0, 1, 2, 9],
    "all": [*range(10), 0, 1, 2],
}


@pytest.mark.parametrize("split", SPLITS)
def test_splits(split):
    assert ids(split) == SPLITS[split]


@pytest.mark.parametrize("split", [None, "val"])
def test_a_wrong_split_lists_the_right_ones(split):
    with pytest.raises(InvalidArgumentError, match=r"\['train', 'test'\]"):
        ingest.read(SAMPLE, split)


def test_shards_are_held_to_their_lengths(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "copy")
    shard = folder / "sample-train.tfrecord-00001-of-00003"
    records = list(ingest.TFRecordDataset(shard))
    for content, count, message in (records[:3], 6, "3 of its 4"), (records * 2, 7, "more than"):
        shard.write_bytes(framed(content))
        good, error = until_error(ingest.read(folder, "train", columns=["id"]))
        assert len(good) == count
        assert isinstance(error, DataLossError) and message in str(error)
    shard.unlink()
    with pytest.raises(NotFoundError, match="00001-of-00003"):
        ids("train", folder)
    assert ids("train[:3]", folder) == [0, 1, 2]


def directory(folder, features, records, **info):
    splits = [{"name": "train", "shardLengths": [str(len(records))], **info.pop("split", {})}]
    (folder / "dataset_info.json").write_text(json.dumps({"name": "d", "splits": splits, **info}))
    (folder / "features.json").write_text(json.dumps(features))
    write_records(folder / "d-train.tfrecord-00000-of-00001", records)
    return folder


def early(name, content):
    return {"type": f"tensorflow_datasets.core.features.some.{name}", "content": content}


def test_the_earlier_form_of_features_and_an_unknown_class(tmp_path):
    pairs = early("Tensor", {"shape": [2], "dtype": "int8"})
    features = {
        "pairs": early("Sequence", {"feature": pairs, "length": None}),
        "score": early("Tensor", {"shape": [], "dtype": "int8", "optional": True}),
        "own": early("Molecule", {}),
    }
    directory(
        tmp_path, early("FeaturesDict", features), [example(pairs=[1, 2]), example(pairs=[1])]
    )
    with pytest.raises(InvalidArgumentError, match="'own' is a Molecule.*columns"):
        ingest.read(tmp_path)
    good, error = until_error(ingest.read(tmp_path, columns=["pairs", "score"]))
    assert exact(good) == exact([{"pairs": np.int8([[1, 2]]), "score": np.int8(-128)}])
    assert "record 1" in str(error) and "'pairs'" in str(error)


def test_a_bad_image_names_its_record_and_feature(tmp_path):
    pytest.importorskip("PIL")
    image = early("Image", {"shape": [None, None, 3], "dtype": "uint8"})
    directory(tmp_path, early("FeaturesDict", {"photo": image}), [example(photo=[b"junk"])])
    with pytest.raises(InvalidArgumentError, match="record 0.*'photo'.*cannot decode"):
        list(ingest.read(tmp_path))


@pytest.mark.parametrize(
    ("features", "info", "message"),
    [
        (early("Text", {}), {"fileFormat": "array_record"}, "array_record"),
        (early("Text", {}), {"split": {"filepathTemplate": "../{SPLIT}"}}, "within the directory"),
        ([], {}, "features.json"),
    ],
)
def test_a_directory_that_cannot_be_read_says_why(tmp_path, features, info, message):
    with pytest.raises(ingest.errors.OpError, match=message):
        ingest.read(directory(tmp_path, features, [], **info))


def test_a_directory_in_a_store(store):
    for path in SAMPLE.iterdir():
        store.put(f"d/{path.name}", path.read_bytes())
    dataset = ingest.read(store.url("d"), "test", columns="id", storage_options=store.options)
    assert plain(dataset) == [{"id": 0}, {"id": 1}, {"id": 2}]
