"""A worker or a whole node is killed in the middle of a job, and every record comes once."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster_samples import die_once, dying_at, example, write, write_ids

import ingest
from ingest.convert import convert
from ingest.convert.targets import Target
from ingest.corpus.staging import ShardFile
from tools.isolated import add_node


def assert_whole(count):
    assert list(ingest.TFRecordDataset("out/data-*")) == [example(id=[n]) for n in range(count)]
    assert ingest.read("out").cardinality() == count
    assert [name for name in os.listdir("out") if name[:5] != "data-"] == ["manifest.json"]


def test_a_reader_dies_after_some_of_its_blocks_were_delivered(adapter, ray, tmp_path, monkeypatch):
    monkeypatch.setattr(ray.data.DataContext.get_current(), "target_max_block_size", 200_000)
    write("f", (example(id=[n]) for n in range(200_000)))

    def crash(batch):
        if 160_000 in batch["id"]:
            die_once(tmp_path / "died")
        return batch

    dataset = adapter.read_tfrecords("f", override_num_blocks=1).map_batches(crash, batch_size=None)
    adapter.write_tfrecords(dataset, "out", shard_size=500_000)
    assert Path("died").exists()
    assert_whole(200_000)


def test_a_writer_dies_with_its_shard_staged(adapter, ray, tmp_path, monkeypatch):
    class Dying(adapter.writing.TFRecordDatasink):
        def write(self, blocks, ctx):
            staged = super().write(blocks, ctx)
            assert not (tmp_path / "out/manifest.json").exists()
            if ctx.task_idx == 2:
                die_once(tmp_path / "died")
            return staged

    monkeypatch.setattr(adapter.writing, "TFRecordDatasink", Dying)
    write_ids(4, 1000)
    adapter.write_tfrecords(adapter.read_tfrecords("in"), "out", shard_size=1)
    assert Path("died").exists()
    assert_whole(4000)


def test_a_conversion_loses_a_worker_between_two_shards(adapter, tmp_path):
    def runner(function, units):
        def risky(unit):
            if getattr(unit, "number", None) == 1:
                dying_at(Target, "finish", tmp_path / "died", call=2)
            return function(unit)

        return adapter.run_on_cluster(risky, units)

    write_ids(3, 900)
    convert("in", "out", shards=9, runner=runner)
    assert Path("died").exists()
    assert_whole(2700)


def test_a_node_is_lost_while_it_writes(adapter, ray, cluster, tmp_path, monkeypatch):
    (doomed,) = cluster.worker_nodes
    doomed_id = doomed.node_id

    def stall(file):
        (tmp_path / "stalled").touch()
        time.sleep(300)

    class Stalling(adapter.writing.TFRecordDatasink):
        def write(self, blocks, ctx):
            if ray.get_runtime_context().get_node_id() == doomed_id:
                ShardFile.commit = stall
            while ShardFile.commit is not stall and not (tmp_path / "stalled").exists():
                time.sleep(0.05)  # so that some task has to go to the other node
            return super().write(blocks, ctx)

    monkeypatch.setattr(adapter.writing, "TFRecordDatasink", Stalling)
    write_ids(6, 1000)
    dataset = adapter.read_tfrecords("in").materialize()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(adapter.write_tfrecords, dataset, "out", shard_size=1)
        while not (Path("stalled").exists() or job.done()):
            time.sleep(0.05)
        assert Path("stalled").exists() and not Path("out/manifest.json").exists()
        cluster.remove_node(doomed, allow_graceful=False)
        add_node(cluster, 1)
        job.result()
    assert_whole(6000)
