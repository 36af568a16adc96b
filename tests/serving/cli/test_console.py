import os
import signal
import subprocess
import sys

import pytest

from serving.cli.console import run_and_exit


@pytest.mark.parametrize(
    ("error", "expected_message"),
    [
        (
            ModuleNotFoundError(name="PIL.Image"),
            "The module PIL is not installed: pip install pillow",
        ),
        (
            ModuleNotFoundError(name="simdjson"),
            "The module simdjson is not installed: pip install pysimdjson",
        ),
        (MemoryError(), "Out of memory."),
        (ValueError("two\nlines"), "two lines"),
    ],
)
def test_run_and_exit_prints_error_in_one_line(error, expected_message, capsys):
    def raise_error():
        raise error

    with pytest.raises(SystemExit) as exit_info:
        run_and_exit(raise_error)
    assert exit_info.value.code == 1
    assert capsys.readouterr().err == f"error: {expected_message}\n"


def test_run_and_exit_exits_on_sigint_even_if_library_catches_it(run_python, tmp_path):
    program = """
import signal
from serving.cli.console import run_and_exit
from serving.io.atomic_writes import write_atomically

def main():
    with write_atomically("labels.csv") as temporary_path:
        temporary_path.write_text("partial")
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt as error:
            raise ImportError("initialization failed") from error

signal.signal(signal.SIGINT, signal.default_int_handler)
run_and_exit(main)
"""
    assert run_python("-c", program, status=130).stderr == ""
    assert os.listdir(tmp_path) == []


def test_run_and_exit_completes_renames_before_exiting_on_signal(run_python, tmp_path):
    program = """
import os, signal
from serving.cli.console import run_and_exit
from serving.io.atomic_writes import write_all_atomically

def replace_and_signal(source, target, replace=os.replace):
    replace(source, target)
    signal.raise_signal(signal.SIGTERM)

def main():
    with write_all_atomically(["model.onnx", "model.keras"]) as temporary_paths:
        for path in temporary_paths.values():
            path.write_text("new")

os.replace = replace_and_signal
run_and_exit(main)
"""
    run_python("-c", program, status=143)
    assert sorted(os.listdir(tmp_path)) == ["model.keras", "model.onnx"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_run_and_exit_removes_copy_of_standard_input_on_signal(signal_number, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "serving.cli", "evaluate", "-", "truth.npy"],
        stdin=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"1\n" * 2**20)  # Blocks until the command is copying it.
        process.stdin.flush()
        assert os.listdir(tmp_path)
        process.send_signal(signal_number)
    assert process.returncode == 128 + signal_number
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="requires /dev/full")
def test_run_and_exit_preserves_existing_file_if_stdout_is_full(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    (tmp_path / "model.onnx").write_text("original")
    program = """
from serving.cli.console import run_and_exit
from serving.io.atomic_writes import write_all_atomically

def main():
    with write_all_atomically(["model.onnx"], backup_paths=["model.onnx"]) as temporary_paths:
        temporary_paths["model.onnx"].write_text("replacement")
        print("labels")

run_and_exit(main)
"""
    command = [sys.executable, "-c", program]
    with open("/dev/full", "w") as full_device:
        result = subprocess.run(
            command, cwd=tmp_path, stdout=full_device, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 1
    assert result.stderr == "error: [Errno 28] No space left on device\n"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"]
