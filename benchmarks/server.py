"""Time `ssc serve` over loopback: python -m benchmarks.server MODEL.onnx ROWS.npy

The clients run on the same machine as the server, and share its cores.
"""

import argparse
import io
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import print_table, time_call, time_warm_calls
from serving import Clusterer


@contextmanager
def start_server(model_path: str) -> Iterator[int]:
    """Run `ssc serve` in a subprocess, and yield its port."""
    command = [sys.executable, "-m", "serving.cli", "serve", model_path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            first_line = process.stderr.readline()
            match = re.search(r"127\.0\.0\.1:(\d+)", first_line)
            if match is None:
                sys.exit(first_line)
            yield int(match[1])
        finally:
            process.terminate()


def encode_npy(rows: NDArray) -> bytes:
    """Return the content of an `.npy` file of `rows`."""
    buffer = io.BytesIO()
    np.save(buffer, rows)
    return buffer.getvalue()


def encode_bodies(rows: NDArray, columns: Sequence[str] | None) -> dict[str, bytes]:
    """Return `rows` as a request body in each supported format."""
    bodies = {".npy": encode_npy(rows), "JSON rows": json.dumps(rows.tolist()).encode()}
    if columns:
        records = [dict(zip(columns, row, strict=True)) for row in rows.tolist()]
        bodies["JSON records"] = json.dumps(records).encode()
    return bodies


def measure_latencies(
    port: int, body: bytes, expected_labels: list[int], duration: float
) -> list[float]:
    """Check one response, then time requests on the same connection for `duration` seconds."""
    with closing(HTTPConnection("127.0.0.1", port)) as connection:

        def send_request() -> bytes:
            connection.request("POST", "/predict", body)
            return connection.getresponse().read()

        response = json.loads(send_request())
        if response.get("label") != expected_labels:
            raise ValueError(f"Expected the labels of Clusterer; got {response!s:.200}.")
        latencies: list[float] = []
        deadline = time.perf_counter() + duration
        while not latencies or time.perf_counter() < deadline:
            latencies.append(time_call(send_request)[0])
    return latencies


def measure_requests(port: int, args: argparse.Namespace) -> Iterator[list[str]]:
    """Yield a table row for each batch size and body format."""
    clusterer = Clusterer(args.model, threads=1)
    points = np.load(args.rows).astype(np.float32)
    for batch_size in args.sizes:
        rows = np.resize(points, (batch_size, clusterer.n_features))
        in_process_seconds, labels = time_warm_calls(partial(clusterer.predict, rows), 21)
        for body_format, body in encode_bodies(rows, clusterer.schema.columns).items():
            run_client = partial(measure_latencies, port, body, labels.tolist())
            percentiles = np.percentile(run_client(args.seconds), [50, 99])
            with ThreadPoolExecutor(args.clients) as pool:
                clients = list(pool.map(run_client, [args.seconds] * args.clients))
            request_rate = sum(len(latencies) / sum(latencies) for latencies in clients)
            yield [
                f"{batch_size:,}",
                body_format,
                *(f"{1000 * seconds:.2f}" for seconds in (in_process_seconds, *percentiles)),
                f"{batch_size * request_rate:,.0f}",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument("rows", help="an .npy file of rows to send")
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[1, 100, 1000], help="rows per request"
    )
    parser.add_argument("--clients", type=int, default=8, help="concurrent clients")
    parser.add_argument("--seconds", type=float, default=2, help="the duration of a measurement")
    args = parser.parse_args()
    header = ["rows", "body", "in process, ms", "median, ms", "99th percentile, ms"]
    header.append(f"rows a second, {args.clients} clients")
    with start_server(args.model) as port:
        print_table(f"Requests to {args.model}", header, measure_requests(port, args))


if __name__ == "__main__":
    main()
