"""Drives Jupyter for the Go package beside it, and stops when that package closes standard input."""

import json
import os
import secrets
import signal
import sys
import threading
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat

KERNEL = {"name": "slmlab", "display_name": "Go (slmlab)", "language": "go"}
PLOTLY = "application/vnd.plotly.v1+json"


class Failure(Exception):
    """A problem that the user can fix."""


def stop_with_parent() -> None:
    """Turn the end of standard input into SIGTERM, on which Jupyter shuts its kernels down."""

    def wait() -> None:
        os.read(0, 1)
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGTERM)
        else:  # A signal to this thread would not wake the main one.
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


def read(path: str) -> Any:
    """Read a notebook, which an editor may have saved with a byte-order mark."""
    try:
        return nbformat.reads(Path(path).read_text(encoding="utf-8-sig"), as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise Failure(f"not a Jupyter notebook: {error}") from error


def lab(folder: str, first: str, port: str, browser: str, *trusted: str) -> None:
    """Serve JupyterLab, and print its address once it listens."""
    from jupyterlab.labapp import LabApp
    from nbformat.sign import NotebookNotary

    # JupyterLab hides the saved pictures of a notebook that nobody has signed.
    with NotebookNotary() as notary:
        for path in trusted:
            notary.sign(read(path))
    if not find_spec("plotly"):
        print(f"Figures will be still pictures until you run: {sys.executable} -m pip install plotly", flush=True)

    token = secrets.token_hex(24)
    page = f"lab/tree/{quote(first)}" if first else "lab"
    server = LabApp.initialize_server(
        argv=[
            "--ServerApp.ip=127.0.0.1",
            f"--ServerApp.port={port}",
            f"--ServerApp.root_dir={folder}",
            "--ServerApp.allow_root=True",
            f"--ServerApp.open_browser={browser}",
            f"--IdentityProvider.token={token}",
            f"--MappingKernelManager.default_kernel_name={KERNEL['name']}",
            f"--LabApp.default_url=/{page}",
            # These three would call out to the internet.
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ]
    )
    server.io_loop.add_callback(lambda: print(f"{server.connection_url}{page}?token={token}", flush=True))
    server.start()


def execute(source: str, destination: str, outputs: str) -> None:
    """Run every cell, print what each one wrote, and save the notebook with all outputs or only static ones."""
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError
    from nbconvert.filters.ansi import strip_ansi

    notebook = read(source)
    started = 0.0

    def start(**_: Any) -> None:
        nonlocal started
        started = time.monotonic()

    def report(cell: Any, **_: Any) -> None:
        print(f"cell {cell.execution_count}: {time.monotonic() - started:.2f} s")
        for line in strip_ansi("".join(map(text_of, cell.outputs))).splitlines():
            print("    " + line)
        sys.stdout.flush()

    client = NotebookClient(
        notebook,
        kernel_name=KERNEL["name"],
        resources={"metadata": {"path": str(Path(source).parent)}},
        record_timing=False,
        coalesce_streams=True,
        on_cell_execute=start,
        on_cell_executed=report,
    )
    try:
        client.execute(stdout=sys.stderr)
    except CellExecutionError as error:
        raise Failure(f"cell {client.code_cells_executed} failed") from error
    notebook.metadata["kernelspec"] = KERNEL
    if outputs == "static":
        for data in bundles(notebook):
            if "image/svg+xml" in data:
                data.pop(PLOTLY, None)
                data.pop("text/html", None)
    nbformat.write(notebook, destination)


def text_of(output: Any) -> str:
    """Return an output as text. A stream arrives in pieces, which may end in the middle of a line."""
    if output.output_type == "stream":
        return str(output.text)
    if output.output_type == "error":
        return "\n".join(output.traceback or [output.evalue]) + "\n"
    return str(output.data.get("text/plain", "")).rstrip("\n") + "\n"


def bundles(notebook: Any) -> list[dict[str, Any]]:
    """Return the MIME bundle of each output that has one."""
    return [output.data for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output]


def render(source: str, destination: str) -> None:
    """Write the notebook's cells as HTML, for the inside of a page."""
    from nbconvert import HTMLExporter

    notebook = read(source)
    for data in bundles(notebook):
        if PLOTLY in data:
            figure = json.dumps(data[PLOTLY]).replace("<", "\\u003c")
            data.clear()
            data["text/html"] = f'<script type="{PLOTLY}">{figure}</script>'
    exporter = HTMLExporter(template_name="basic", embed_images=True)
    body, _ = exporter.from_notebook_node(notebook, resources={"metadata": {"path": os.getcwd()}})
    Path(destination).write_text(body, encoding="utf-8")


def main() -> None:
    """Call the function that the first argument names with the other arguments."""
    commands: dict[str, Any] = {"lab": lab, "execute": execute, "render": render}
    stop_with_parent()
    try:
        commands[sys.argv[1]](*sys.argv[2:])
    except Failure as failure:
        print(f"error: {failure}", flush=True)
        sys.exit(1)


main()
