"""One rank of a small training job: train_job.py FOLDER RUN RANK [STEP TO DIE AFTER]."""

import os
import signal
import sys
import threading
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

import ingest
from ingest.torch import DataLoader

EPOCHS = 3
FEATURES = {
    "id": ingest.FixedLenFeature([], "int64"),
    "x": ingest.FixedLenFeature([3], "float32"),
    "y": ingest.FixedLenFeature([1], "float32"),
}


def train(folder: Path, run: str, rank: int, last_step: int | None) -> None:
    dataset = (
        ingest.Dataset.list_files(folder / "shard-*")
        .interleave(ingest.TFRecordDataset, cycle_length=2)
        .parse(FEATURES)
        .shuffle(32, seed=0)
        .batch(16)
    )
    loader = DataLoader(dataset)
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    parts = {"model": model, "optimiser": optimiser, "loader": loader}
    path, seen = folder / f"{run}-{rank}.pt", []
    if path.exists():
        saved = torch.load(path)
        seen = saved["seen"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    for _ in range(loader.epoch, EPOCHS):
        for batch in loader:
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(model(batch["x"]), batch["y"]).backward()
            optimiser.step()
            seen.append(batch["id"].tolist())
            torch.save({"seen": seen} | {k: part.state_dict() for k, part in parts.items()}, path)
            if len(seen) == last_step:
                os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    folder, run, rank, *death = sys.argv[1:]
    store = Path(folder, f"store-{run}-{len(death)}").as_uri()
    dist.init_process_group("gloo", store, timedelta(seconds=60), 2, int(rank))
    train(Path(folder), run, int(rank), int(death[0]) if death else None)
    dist.destroy_process_group()
    for thread in threading.enumerate():
        if thread.name == "ingest":
            thread.join()
    # Native threads, such as Gloo's, can abort an interpreter that is shutting down.
    os._exit(0)
