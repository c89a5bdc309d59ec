"""Workers on this machine: a single one in this process, or a subprocess for each of several."""

import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from threading import Thread
from types import SimpleNamespace
from typing import Any

from repro.run.scheduler import Answer, Workers, ask
from repro.run.worker import Worker, WorkerDiedError, for_the_launcher

# `multiprocessing` would run the user's script again in each worker. The launcher's search path finds the
# modules that its strategies come from.
_START = f"""
import sys
sys.path[:] = sys.argv[2:]
from {__name__} import serve
serve(int(sys.argv[1]))
"""


@dataclass(frozen=True)
class ThisProcess:
    device: str
    threads: int | None

    def room(self) -> int:
        return 1

    def start(self, on_round: Callable[[], None] = lambda: None) -> "_InThisProcess":
        return _InThisProcess(Worker(self.threads, None, on_round))


class _InThisProcess:
    """It works while its answer is awaited, and so in the main thread, where Ctrl-C reaches it."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def send(self, method: Callable[..., Any], *arguments: Any) -> None:
        self._call = partial(method, self._worker, *arguments)

    def is_ready(self) -> bool:
        return True

    def receive(self) -> Any:
        return self._call()

    def close(self) -> None:
        """There is no process to end."""


def workers_on_each(gpus: int, workers: int) -> list[int]:
    """[gpus]: the workers take the GPUs in turn."""
    return [len(range(gpu, workers, gpus)) for gpu in range(gpus)]


class Subprocesses:
    """Each worker sees only its own GPU, and shares its memory with the others that are there."""

    def __init__(self, device: str, count: int, threads: int, gpus: Sequence[str]) -> None:
        self.device, self._threads, self._gpus = device, threads, gpus
        self._places: list[_Subprocess | None] = [None] * count

    def room(self) -> int:
        return len(self._places)

    def start(self, on_round: Callable[[], None] = lambda: None) -> "_Subprocess":
        place = next(n for n, worker in enumerate(self._places) if worker is None or worker.is_closed())
        environment, gpu_share = {"OMP_NUM_THREADS": str(self._threads)}, None
        if self._gpus:
            gpu = place % len(self._gpus)
            environment["CUDA_VISIBLE_DEVICES"] = self._gpus[gpu]
            gpu_share = 1 / workers_on_each(len(self._gpus), self.room())[gpu]
        self._places[place] = worker = _Subprocess(environment, self._threads, gpu_share)
        return worker


def before_the_jobs(workers: Workers, function: Callable[..., Answer], *arguments: Any) -> Answer:
    """Do the launcher's own work, in a process that ends unless the launcher is the worker too.

    Only its end makes a process give up a GPU, which in exclusive mode would admit no worker.
    """
    if isinstance(workers, ThisProcess):
        return function(*arguments)
    return ask(_Deputy(workers.device), function, *arguments)


@dataclass(frozen=True)
class _Deputy:
    """One subprocess that has the launcher's devices and threads, and speaks through its log."""

    device: str

    def room(self) -> int:
        return 1

    def start(self, on_round: Callable[[], None] = lambda: None) -> "_Subprocess":
        return _Subprocess({}, None, None, relays_log=True)


class _Subprocess:
    def __init__(
        self,
        environment: Mapping[str, str],
        threads: int | None,
        gpu_share: float | None,
        relays_log: bool = False,
    ) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-W", "ignore", "-c", _START, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **environment},
                start_new_session=True,  # Ctrl-C is left to the launcher, which ends the worker's whole group
            )
        self._write((threads, gpu_share, relays_log))

    def send(self, method: Callable[..., Any], *arguments: Any) -> None:
        self._write((method, arguments))

    def is_ready(self) -> bool:
        return self._connection.poll()

    def receive(self) -> Any:
        try:
            while isinstance(message := self._connection.recv(), logging.LogRecord):
                if (logger := logging.getLogger(message.name)).isEnabledFor(message.levelno):
                    logger.handle(message)
        except (EOFError, ConnectionError):
            raise WorkerDiedError(f"its process ended with the code {self._process.wait()}") from None
        answer, failure = message
        if failure:
            raise failure
        return answer

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._connection.close()

    def is_closed(self) -> bool:
        return self._connection.closed

    def _write(self, message: object) -> None:
        import cloudpickle  # unlike pickle, it sends lambdas, closures and a notebook's functions

        pickled = cloudpickle.dumps(message)
        with suppress(ConnectionError):  # `receive` tells of a death
            self._connection.send_bytes(pickled)


def serve(descriptor: int) -> None:
    """The life of a subprocess: it answers calls until the launcher's end of the pipe closes."""
    connection, messages = Connection(descriptor), SimpleQueue[bytes]()
    # A process that a strategy starts must not keep the pipe open, which would hide this one's death.
    os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=connection.close)

    def listen() -> None:
        """The system closes the pipe however the launcher ends, so a thread can notice even a SIGKILL."""
        try:
            while True:
                messages.put(connection.recv_bytes())
        finally:
            os.killpg(os.getpid(), signal.SIGKILL)

    Thread(target=listen, daemon=True).start()
    threads, gpu_share, relays_log = pickle.loads(messages.get())
    if relays_log:
        queue: Any = SimpleNamespace(put_nowait=connection.send)
        logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[QueueHandler(queue)])
    worker = Worker(threads, gpu_share)
    while True:
        try:
            method, arguments = pickle.loads(messages.get())
            answer, failure = method(worker, *arguments), None
        except Exception as error:
            answer, failure = None, for_the_launcher(error)
        with suppress(ConnectionError):
            connection.send((answer, failure))
