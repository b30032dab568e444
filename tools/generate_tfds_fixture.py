"""Have TensorFlow Datasets write a small directory with every kind of feature, offline.

`python -m tools.generate_tfds_fixture fixtures/tfds` needs `tensorflow-datasets`.
"""

from __future__ import annotations

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

COUNTS = {"train": 10, "test": 3}


def example(index: int) -> dict[str, Any]:
    """Example `index`, as it is given to TensorFlow Datasets."""
    rng = np.random.default_rng(index)
    length = index % 4

    def pixels(*shape: int, dtype: str = "uint8") -> Any:
        return rng.integers(0, np.iinfo(dtype).max, shape, dtype)

    return {
        "id": index,
        "label": index % 3,
        "text": f"naïve {index}",
        "flag": index % 2 == 0,
        "large": np.uint64(2**63 + index),
        "half": np.float16(index / 4),
        "double": np.float64(index / 8),
        "matrix": np.arange(6, dtype="int16").reshape(2, 3) - index,
        "points": np.arange(2 * length, dtype="float32").reshape(length, 2),
        "wide": np.arange(2 * length + 2, dtype="int32").reshape(2, -1),
        "names": [b"a", b"b%d" % index],
        "raw": rng.normal(size=(length + 1, 2)),
        "packed": np.ones((length + 1, index + 1), "uint8"),
        "image": pixels(3, 2 + length, 3),
        "depth": pixels(2, 2, 1, dtype="uint16"),
        "distance": rng.normal(size=(2, 2, 1)).astype("float32"),
        "video": pixels(length + 1, 2, 2, 3),
        "audio": np.arange(length + 1),
        "pair": {"de": "ja", "en": "yes"},
        "objects": {"kind": [index % 2] * length, "area": [1.5] * length},
        "fixed": [index, 1, 2],
        "words": [[index] * size for size in range(1, length + 2)],
        "steps": [
            {
                "action": np.float32([step, index]),
                "is_last": step == length,
                "observation": {
                    "camera": pixels(2, 2, 3),
                    "mask": np.full((step + 1, 2), step, "uint8"),
                },
                "tags": [b"t"] * step,
            }
            for step in range(length + 1)
        ],
    }


def features() -> Any:
    import tensorflow_datasets as tfds

    kinds = tfds.features
    return kinds.FeaturesDict(
        {
            "id": np.int32,
            "label": kinds.ClassLabel(names=["cat", "dog", "eel"]),
            "text": kinds.Text(),
            "flag": kinds.Scalar(np.bool_),
            "large": np.uint64,
            "half": np.float16,
            "double": np.float64,
            "matrix": kinds.Tensor(shape=(2, 3), dtype=np.int16),
            "points": kinds.Tensor(shape=(None, 2), dtype=np.float32),
            "wide": kinds.Tensor(shape=(2, None), dtype=np.int32),
            "names": kinds.Tensor(shape=(2,), dtype=np.str_),
            "raw": kinds.Tensor(shape=(None, 2), dtype=np.float64, encoding="bytes"),
            "packed": kinds.Tensor(shape=(None, None), dtype=np.uint8, encoding="zlib"),
            "image": kinds.Image(),
            "depth": kinds.Image(shape=(2, 2, 1), dtype=np.uint16),
            "distance": kinds.Image(shape=(2, 2, 1), dtype=np.float32),
            "video": kinds.Video(shape=(None, 2, 2, 3)),
            "audio": kinds.Audio(),
            "pair": kinds.Translation(["de", "en"]),
            "objects": kinds.Sequence(
                {"kind": kinds.ClassLabel(num_classes=2), "area": np.float32}
            ),
            "fixed": kinds.Sequence(np.int64, length=3),
            "words": kinds.Sequence(kinds.Sequence(np.int32)),
            "steps": kinds.Dataset(
                {
                    "action": kinds.Tensor(shape=(2,), dtype=np.float32),
                    "is_last": np.bool_,
                    "observation": {
                        "camera": kinds.Image(shape=(2, 2, 3)),
                        "mask": kinds.Tensor(shape=(None, None), dtype=np.uint8, encoding="zlib"),
                    },
                    "tags": kinds.Sequence(kinds.Text()),
                }
            ),
        }
    )


def prepare(root: Path, kinds: Any, splits: dict[str, list[Any]], shards: int) -> Path:
    """Write the examples of each split in order, and return the prepared directory."""
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # or it looks the name up online
    with tfds.core.registered.skip_registration():

        class Sample(tfds.core.GeneratorBasedBuilder):
            VERSION = tfds.core.Version("1.0.0")
            code_path = None

            def _info(self) -> Any:
                return tfds.core.DatasetInfo(builder=self, features=kinds, disable_shuffling=True)

            def _split_generators(self, manager: Any) -> Any:
                return {name: self._generate_examples(items) for name, items in splits.items()}

            def _generate_examples(self, items: list[Any]) -> Any:
                yield from enumerate(items)

    builder = Sample(data_dir=root)
    config = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=shards)
    builder.download_and_prepare(download_config=config)
    return Path(builder.data_dir)


def main(target: Path) -> None:
    splits = {name: list(map(example, range(count))) for name, count in COUNTS.items()}
    with tempfile.TemporaryDirectory() as root:
        shutil.copytree(prepare(Path(root), features(), splits, 3), target, dirs_exist_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
