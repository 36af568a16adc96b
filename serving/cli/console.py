"""Exit statuses, signal handling and standard error output for all commands."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

from serving._utils.signals import handle_termination_signals
from serving.io.atomic_writes import remove_temporary_files

_STDERR_DESCRIPTOR = 2
# Arguments for `pip install`, for the modules where they differ from the module name.
_REQUIREMENTS_BY_MODULE = {
    "PIL": "pillow",
    "python_calamine": "python-calamine",
    "simdjson": "pysimdjson",
    "sklearn": "scikit-learn",
    "uvicorn": "fastapi msgspec pysimdjson uvicorn",
}


def run_and_exit(command: Callable[[], object]) -> NoReturn:
    """Call `command`, then exit the process.

    A warning, or an error caused by the input or the environment, is printed as one line with
    no traceback. The exit status is 0 on success, 1 on such an error, and 128 plus the signal
    number on SIGINT, SIGTERM, SIGHUP or SIGQUIT.
    """
    exit_status = 0
    try:
        with handle_termination_signals(_exit_on_signal), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _print_diagnostic("warning", message)
            command()
        sys.stdout.flush()
    except BrokenPipeError:
        pass  # The reader of standard output, such as `head`, needs no more.
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        _print_diagnostic("error", _format_error(error))
        exit_status = 1
    try:
        sys.stdout.flush()
    except OSError:
        # The stream is closed or full, and the interpreter would fail to flush it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(exit_status)


def print_message(text: object) -> None:
    """Print `text` to standard error; standard output is reserved for results."""
    print(text, file=sys.stderr, flush=True)


@contextmanager
def show_transient_status(text: str) -> Iterator[None]:
    """Show `text` while the block runs and then erase it, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    print(text, end="\r", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        print(" " * len(text), end="\r", file=sys.stderr, flush=True)


@contextmanager
def suppress_stderr() -> Iterator[None]:
    """Redirect the standard error file descriptor to the null device.

    Some of TensorFlow's C++ logging ignores every setting, and bypasses `sys.stderr`.
    """
    sys.stderr.flush()
    saved_descriptor = os.dup(_STDERR_DESCRIPTOR)
    try:
        with open(os.devnull, "w") as null_device:
            os.dup2(null_device.fileno(), _STDERR_DESCRIPTOR)
        yield
    finally:
        os.dup2(saved_descriptor, _STDERR_DESCRIPTOR)
        os.close(saved_descriptor)


def _exit_on_signal(signal_number: int, _frame: FrameType | None) -> NoReturn:
    """Clean up and exit. A library could catch an exception, or raise another instead."""
    try:
        remove_temporary_files()
    finally:
        os._exit(128 + signal_number)


def _format_error(error: Exception) -> str:
    """Return the message to print for `error`."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        module_name = error.name.partition(".")[0]
        requirements = _REQUIREMENTS_BY_MODULE.get(module_name, module_name)
        return f"The module {module_name} is not installed: pip install {requirements}"
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def _print_diagnostic(severity: str, message: object) -> None:
    """Print `message` on a single line, prefixed with `severity`."""
    print(f"{severity}:", *str(message).split(), file=sys.stderr)
