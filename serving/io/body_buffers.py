"""Buffers for HTTP bodies in transit, with one memory limit for all connections."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile

# A body of up to this size stays in memory, so that stalled uploads never block it.
_EXEMPT_BYTES = 2**16


class BufferPoolFullError(Exception):
    """The bodies in transit fill the pool, or its temporary files cannot be written."""


class BufferPool:
    """The byte counts of the open buffers of one event loop.

    Args:
        max_memory_bytes: Above this total, a growing buffer moves to an unnamed temporary file.
        max_total_bytes: Above this total, a buffer cannot grow.
    """

    def __init__(self, max_memory_bytes: int, max_total_bytes: int) -> None:
        self.max_memory_bytes = max_memory_bytes
        self.max_total_bytes = max_total_bytes
        self.total_bytes = 0

    @contextmanager
    def open_buffer(self) -> Iterator[BodyBuffer]:
        """Yield an empty buffer, and release its bytes on exit."""
        with SpooledTemporaryFile() as file:
            buffer = BodyBuffer(self, file)
            try:
                yield buffer
            finally:
                self.total_bytes -= buffer.size


class BodyBuffer:
    """One body, in memory or in a temporary file. `BufferPool.open_buffer` creates it."""

    def __init__(self, pool: BufferPool, file: SpooledTemporaryFile[bytes]) -> None:
        self._pool = pool
        self._file = file
        self.size = 0

    def append_bytes(self, data: bytes) -> None:
        """Append `data`, or raise `BufferPoolFullError`."""
        pool = self._pool
        self.size += len(data)
        pool.total_bytes += len(data)
        is_limited = self.size > _EXEMPT_BYTES
        if is_limited and pool.total_bytes > pool.max_total_bytes:
            raise BufferPoolFullError
        try:
            if is_limited and pool.total_bytes > pool.max_memory_bytes:
                self._file.rollover()
            self._file.write(data)
        except OSError as error:
            raise BufferPoolFullError from error

    def read_bytes(self, offset: int = 0, size: int = -1) -> bytes:
        """Return up to `size` bytes from `offset`; by default all."""
        self._file.seek(offset)
        return self._file.read(size)
