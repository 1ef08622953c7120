"""A reader-writer lock: many threads share it, or one holds it alone. One that waits to be alone goes first."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ReaderWriterLock:
    def __init__(self) -> None:
        self._entrance = threading.Lock()
        self._emptied = threading.Condition()
        self._inside = 0

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._entrance, self._emptied:
            self._inside += 1
        try:
            yield
        finally:
            with self._emptied:
                self._inside -= 1
                self._emptied.notify()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._entrance:
            with self._emptied:
                self._emptied.wait_for(lambda: not self._inside)
            yield
