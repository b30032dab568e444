"""Options under TensorFlow's names. Most tune a runtime that is not here, and change nothing."""

from __future__ import annotations

import copy
import enum
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any


class AutoShardPolicy(enum.IntEnum):
    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


class ExternalStatePolicy(enum.Enum):
    WARN = 0
    IGNORE = 1
    FAIL = 2


@dataclass(slots=True)
class AutotuneOptions:
    enabled: bool | None = None
    cpu_budget: int | None = None
    ram_budget: int | None = None
    autotune_algorithm: Any = None
    initial_parallelism: int | None = None
    min_parallelism: int | None = None


@dataclass(slots=True)
class DistributeOptions:
    auto_shard_policy: AutoShardPolicy | None = None
    num_devices: int | None = None


@dataclass(slots=True)
class OptimizationOptions:
    apply_default_optimizations: bool | None = None
    filter_fusion: bool | None = None
    filter_parallelization: bool | None = None
    inject_prefetch: bool | None = None
    map_and_batch_fusion: bool | None = None
    map_and_filter_fusion: bool | None = None
    map_fusion: bool | None = None
    map_parallelization: bool | None = None
    noop_elimination: bool | None = None
    parallel_batch: bool | None = None
    seq_interleave_prefetch: bool | None = None
    shuffle_and_repeat_fusion: bool | None = None


@dataclass(slots=True)
class ThreadingOptions:
    max_intra_op_parallelism: int | None = None
    private_threadpool_size: int | None = None


@dataclass(slots=True)
class Options:
    """Settings for `with_options`. None of them changes a result.

    `threading.private_threadpool_size` and `autotune.cpu_budget` cap the cores that the operators
    before `with_options` count on. The others are accepted and kept, so that programs run as is.
    """

    autotune: AutotuneOptions = field(default_factory=AutotuneOptions)
    dataset_name: str | None = None
    deterministic: bool | None = None
    experimental_distribute: DistributeOptions = field(default_factory=DistributeOptions)
    experimental_external_state_policy: ExternalStatePolicy | None = None
    experimental_optimization: OptimizationOptions = field(default_factory=OptimizationOptions)
    experimental_slack: bool | None = None
    experimental_symbolic_checkpoint: bool | None = None
    experimental_warm_start: bool | None = None
    framework_type: list[str] | None = None
    threading: ThreadingOptions = field(default_factory=ThreadingOptions)

    @property
    def experimental_deterministic(self) -> bool | None:
        return self.deterministic

    @experimental_deterministic.setter
    def experimental_deterministic(self, value: bool | None) -> None:
        self.deterministic = value

    @property
    def experimental_threading(self) -> ThreadingOptions:
        return self.threading

    def merge(self, options: Options) -> Options:
        """A copy with everything that `options` sets laid over it."""
        merged = copy.deepcopy(self)
        _overlay(merged, options)
        return merged


def _overlay(target: Any, source: Any) -> None:
    for name in (option.name for option in fields(source)):
        value = getattr(source, name)
        if is_dataclass(value):
            _overlay(getattr(target, name), value)
        elif value is not None:
            setattr(target, name, value)
