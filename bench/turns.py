"""Lets several processes measure in turn, so that all meet the same machine and none disturbs another."""

import json
import os
import random
import socket
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

UNSTALL = str(Path(__file__).resolve().parents[1] / "build/bin/unstall")


def connect(address: str) -> TextIO:
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(address)
        return link.makefile("rw")  # which keeps the socket open


def keep_to_one_core() -> None:
    """The cores of a virtual machine differ in speed. Threads that already run keep all of them."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


def serve(address: str, measure: Callable[[], Any]) -> None:
    """In a worker that is ready: answers each turn with what `measure` returns."""
    with connect(address) as channel:
        while channel.readline():
            print(json.dumps(measure()), file=channel, flush=True)


def wait_for_turn(address: str) -> Callable[[Any], None]:
    """In a worker that takes one turn, inside a loop that is not its own. Gives the function that answers."""
    channel = connect(address)
    channel.readline()
    return lambda answer: print(json.dumps(answer), file=channel, flush=True)


def take_turn(channel: TextIO) -> Any:
    print(file=channel, flush=True)
    return json.loads(channel.readline())


@contextmanager
def workers(commands: Sequence[Sequence[str]]) -> Iterator[list[TextIO]]:
    """Starts each command with an address as its last argument, and waits until all are ready."""
    with tempfile.TemporaryDirectory() as folder:
        listeners = [socket.socket(socket.AF_UNIX) for _ in commands]
        processes = []
        for index, (listener, command) in enumerate(zip(listeners, commands, strict=True)):
            listener.bind(f"{folder}/{index}")
            listener.listen()
            listener.settimeout(150)
            processes.append(subprocess.Popen([*command, f"{folder}/{index}"], stdout=subprocess.DEVNULL))
        links = [listener.accept()[0] for listener in listeners]
        try:
            yield [link.makefile("rw") for link in links]
        finally:
            for link in links:
                link.shutdown(socket.SHUT_RDWR)
            for process in processes:
                process.wait()


def medians_by_process(
    commands: Mapping[str, Sequence[Sequence[str]]], rounds: int
) -> dict[tuple[str, str], list[float]]:
    """For each name and quantity, the sorted medians of its workers. A turn's answer has lists of times by quantity.

    A host's speed drifts within a second, so turns should be short and many. Each round has another order.
    """
    names = [name for name, group in commands.items() for _ in group]
    samples: dict[tuple[int, str], list[float]] = defaultdict(list)
    with workers([command for group in commands.values() for command in group]) as channels:
        for seed in range(rounds):
            for index in random.Random(seed).sample(range(len(names)), len(names)):
                for quantity, times in take_turn(channels[index]).items():
                    samples[index, quantity] += times
    medians: dict[tuple[str, str], list[float]] = defaultdict(list)
    for (index, quantity), times in samples.items():
        medians[names[index], quantity].append(statistics.median(times))
    return {key: sorted(values) for key, values in medians.items()}


def timed_ms(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e3
