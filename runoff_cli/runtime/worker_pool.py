"""Worker processes of a command. This module has no large imports, so that workers can start before the command's."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property
from importlib import import_module
from typing import Any, Self

lazy import loky

from runoff_cli.runtime.process import initialize_worker, mask_sigint

IDLE_TIMEOUT_SECONDS = 120
MAX_PRESTARTED_WORKERS = 3  # started before the number of tasks is known
SINGLE_THREAD_ENV = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Without this limit, loky treats the memory that a worker allocates after its first import as a leak, and restarts it.
WORKER_ENV = SINGLE_THREAD_ENV | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


class WorkerPool:
    """Worker processes that start on demand and are killed at the end of a `with` block.

    Each worker has its own executor, so a crash fails only that worker's task.

    Parameters
    ----------
    jobs
        Number of workers. None uses every available core.
    """

    def __init__(self, jobs: int | None = None) -> None:
        self.jobs = jobs
        self._last_futures: dict[loky.ProcessPoolExecutor, Future[Any] | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._last_futures:
            self._last_futures.popitem()[0].shutdown(kill_workers=True)

    @cached_property
    def worker_count(self) -> int:
        """The value of `jobs`, or else the number of cores, limited by a container's CPU quota."""
        return self.jobs or loky.cpu_count()

    def prestart_workers(self, preload_module: str) -> None:
        """Start workers on the idle cores, so that their imports overlap with those of this process.

        Parameters
        ----------
        preload_module
            Name of the module that each worker imports.
        """
        idle_core_count = 0 if self.worker_count == 1 else self.jobs or self.worker_count - 1
        for _ in range(min(idle_core_count, MAX_PRESTARTED_WORKERS)):
            self._start_worker(preload_module)

    def submit_call[Result](self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        """Submit a call to an idle worker, or to a new worker if none is idle.

        Parameters
        ----------
        function
            Picklable function to call.
        *arguments
            Its positional arguments.

        Returns
        -------
        Future
            The pending result.
        """
        for worker in [worker for worker, future in self._last_futures.items() if future is None or future.done()]:
            try:
                return self._submit_to_worker(worker, function, *arguments)
            except loky.BrokenProcessPool:
                del self._last_futures[worker]
        return self._submit_to_worker(self._start_worker(__name__), function, *arguments)

    def map_chunks[Item, Result](
        self, function: Callable[[Sequence[Item]], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Apply a function to interleaved chunks of items, in this process and in the workers already started.

        The chunk of a worker that crashes is recomputed in this process.

        Parameters
        ----------
        function
            Picklable function of one chunk.
        items
            Items to divide. Chunk `i` of `n` is `items[i::n]`.

        Returns
        -------
        list
            One result per chunk, in order.
        """
        chunk_count = max(min(len(self._last_futures) + 1, self.worker_count, len(items)), 1)
        local_chunk, *worker_chunks = (items[start::chunk_count] for start in range(chunk_count))
        futures = [self.submit_call(function, chunk) for chunk in worker_chunks]
        results = [function(local_chunk)]
        for chunk, future in zip(worker_chunks, futures, strict=True):
            has_crashed = isinstance(future.exception(), loky.BrokenProcessPool)
            results.append(function(chunk) if has_crashed else future.result())
        return results

    def _start_worker(self, preload_module: str) -> loky.ProcessPoolExecutor:
        # scikit-learn imports joblib, whose copy of loky replaces the default context with its own.
        context = loky.backend.context.LokyContext()
        worker = loky.ProcessPoolExecutor(
            1,
            context=context,
            timeout=IDLE_TIMEOUT_SECONDS,
            env=WORKER_ENV,
            initializer=initialize_worker,
            initargs=(os.getpid(),),
        )
        self._last_futures[worker] = None
        with mask_sigint():  # the new process inherits the mask, which protects it until it ignores SIGINT
            worker.submit(_import_module, preload_module)
        return worker

    def _submit_to_worker(self, worker: loky.ProcessPoolExecutor, function: Callable, *arguments: object) -> Future:
        self._last_futures[worker] = future = worker.submit(function, *arguments)
        return future


def _import_module(name: str) -> None:
    """Import a module without returning it, since a worker pickles the return value."""
    import_module(name)
