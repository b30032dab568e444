"""Into PyTorch against the tfrecord package, and JPEG decoding against tf.data."""

from __future__ import annotations

import functools
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ingest
from tools.benchmark import corpora
from tools.benchmark.digest import digest_batches
from tools.benchmark.workloads import Workload
from tools.benchmark.workloads.reading import IMAGES, NUMERIC, Shapes, features

_KINDS = {"int64": "int", "float32": "float", "string": "byte"}
SIDE = 224


@corpora.corpus
def numeric_small(folder: Path, rng: np.random.Generator) -> None:
    """The first records of `numeric`, since the peer reads only thousands a second."""
    records = ingest.TFRecordDataset(corpora.files(corpora.numeric(folder.parent)))
    corpora.write_shards(folder, lambda: records.take(8_192), shards=2)


@corpora.corpus
def photos(folder: Path, rng: np.random.Generator) -> None:
    """JPEGs of 500 by 375 pixels and about 100 KB, as ImageNet's are."""
    from PIL import Image

    def make() -> bytes:
        coarse = Image.fromarray(rng.integers(256, size=(12, 16, 3), dtype=np.uint8))
        pixels = np.asarray(coarse.resize((500, 375))) + rng.normal(0, 12, (375, 500, 1))
        file = io.BytesIO()
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=93)
        return corpora.example(
            {"image": [file.getvalue()], "label": [int(rng.integers(1000))]}, rng
        )

    corpora.write_shards(folder, lambda: (make() for _ in range(128)))


def into_torch(name: str, data: Any, shapes: Shapes, batch: int, target: float) -> Workload:
    def ours(folder: Path) -> Iterable[Any]:
        from ingest.torch import DataLoader

        records = ingest.TFRecordDataset(folder / "part-*")
        return DataLoader(records.parse(features(shapes)).batch(batch))

    def peer(folder: Path) -> Iterable[Any]:
        import torch
        from tfrecord.reader import tfrecord_loader

        description = {name: _KINDS[dtype] for name, (_, dtype) in shapes.items()}

        class WholeFiles(torch.utils.data.IterableDataset):
            """Each worker takes whole files, which needs no index and gives each record once."""

            def __iter__(self) -> Iterator[Any]:
                worker = torch.utils.data.get_worker_info()
                paths = corpora.files(folder)[worker.id :: worker.num_workers]
                files = (tfrecord_loader(path, None, description) for path in paths)
                return itertools.chain.from_iterable(files)

        return torch.utils.data.DataLoader(
            WholeFiles(), batch, num_workers=2, multiprocessing_context="fork"
        )

    return Workload(name, data, ours, {"tfrecord, 2 workers": peer}, target, digest_tensors)


def digest_tensors(batches: Iterable[Any]) -> tuple[int, int]:
    def as_array(value: Any) -> np.ndarray:
        return np.array(value, object) if isinstance(value, (list, tuple)) else value.numpy()

    return digest_batches({key: as_array(it) for key, it in batch.items()} for batch in batches)


def decode_with_pillow(folder: Path) -> Iterable[Any]:
    from PIL import Image

    def decode(row: dict[str, Any]) -> tuple[np.ndarray, Any]:
        image = Image.open(io.BytesIO(row["image"])).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        return np.asarray(image), row["label"]

    rows = ingest.TFRecordDataset(folder / "part-*").parse(features(IMAGES))
    return rows.map(decode, ingest.AUTOTUNE).batch(64).prefetch(ingest.AUTOTUNE)


def decode_with_opencv(folder: Path) -> Iterable[Any]:
    import cv2

    def decode(row: dict[str, Any]) -> tuple[np.ndarray, Any]:
        image = cv2.imdecode(np.frombuffer(row["image"], np.uint8), cv2.IMREAD_COLOR_RGB)
        return cv2.resize(image, (SIDE, SIDE)), row["label"]

    rows = ingest.TFRecordDataset(folder / "part-*").parse(features(IMAGES))
    return rows.map(decode, ingest.AUTOTUNE).batch(64).prefetch(ingest.AUTOTUNE)


def decode_with_tensorflow(antialias: bool, folder: Path) -> Iterable[Any]:
    import tensorflow as tf

    def decode(record: Any) -> tuple[Any, Any]:
        row = tf.io.parse_single_example(record, features(IMAGES, tf.io))
        image = tf.image.resize(
            tf.io.decode_jpeg(row["image"], 3), (SIDE, SIDE), antialias=antialias
        )
        return tf.cast(image, tf.uint8), row["label"]

    records = tf.data.TFRecordDataset(corpora.files(folder), buffer_size=1 << 20)
    images = records.map(decode, tf.data.AUTOTUNE).batch(64)
    return images.prefetch(tf.data.AUTOTUNE).as_numpy_iterator()


def digest_images(batches: Iterable[Any]) -> tuple[int, Any]:
    """Decoders round differently, so the pixels count only by their shape and rough mean."""
    seen = [(images.shape[1:], images.mean(), labels) for images, labels in batches]
    count, digest = digest_batches(labels for _, _, labels in seen)
    brightness = round(float(np.mean([mean for _, mean, _ in seen])) / 16)
    return count, [digest, sorted({shape for shape, _, _ in seen}), brightness]


WORKLOADS = [
    into_torch("torch-numeric", numeric_small, NUMERIC, 1024, 20),
    into_torch("torch-images", corpora.images, IMAGES, 64, 2),
    # OpenCV resizes as TensorFlow does by default. Pillow always filters, as antialias=True does.
    *(
        Workload(
            name,
            photos,
            ours,
            {peer: functools.partial(decode_with_tensorflow, antialias)},
            1,
            digest_images,
        )
        for name, ours, peer, antialias in [
            ("jpeg-opencv", decode_with_opencv, "parallel map", False),
            ("jpeg-pillow", decode_with_pillow, "parallel map, antialias", True),
        ]
    ),
]
