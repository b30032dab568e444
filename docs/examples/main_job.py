"""List, interleave, parse, shuffle and batch a small corpus."""

import ingest

features = {
    "label": ingest.FixedLenFeature([], "int64"),
    "score": ingest.FixedLenFeature([], "float32"),
    "title": ingest.FixedLenFeature([], "string"),
    "ids": ingest.RaggedFeature("int64"),
}
dataset = (
    ingest.Dataset.list_files("fixtures/reviews/train-*", seed=0)
    .interleave(ingest.TFRecordDataset, cycle_length=8)
    .parse(features)
    .shuffle(10_000, seed=0)
    .batch(4)
    .prefetch(ingest.AUTOTUNE)
)
for number, batch in enumerate(dataset.take(3)):
    print(f"batch {number}")
    for name, values in batch.items():
        print(f"  {name}: {values}")
