"""Execute one notebook in a kernel of its own, on one thread, in an empty working directory."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode
from traitlets.config import Config

KERNEL_ENVIRONMENT = {
    "DRISE_LIT_STATIC": "1",  # widgets are displayed as static HTML
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}
UNDECLARED_FILE_HINT = (
    "If the cell uses a file beside the notebook, list it in the notebook's metadata: "
    '"drise_lit": {"files": ["NAME"]}.'
)
ANSI_COLOR_CODE = re.compile(r"\x1b\[[0-9;]*m")


class NotebookError(Exception):
    """A notebook failed. The message names the cell and the cause."""


class NotebookExecution:
    """One execution of `notebook`, which fills in its outputs. Another thread may cancel it."""

    def __init__(
        self,
        notebook: NotebookNode,
        directory: Path,
        file_names: Sequence[str],
        timeout_seconds: int,
    ) -> None:
        """`file_names` are the paths in `directory` that it reads. The timeout is for each cell."""
        self.notebook = notebook
        self.directory = directory
        self.file_names = file_names
        self.is_cancelled = False
        self.cell_index: int | None = None
        self.client = NotebookClient(
            notebook,
            config=Config({"KernelManager": {"transport_encryption": "auto"}}),
            timeout=timeout_seconds,
            record_timing=False,
            store_widget_state=False,  # a page shows each widget as static HTML
            shutdown_kernel="immediate",
            on_cell_execute=self._start_cell,
            on_cell_executed=self._reject_stderr,
        )

    def run(self) -> None:
        """Execute all cells. Raises `NotebookError` if one fails or writes to stderr.

        The working directory has copies of the declared files only. The outputs therefore cannot
        depend on a file that is not in the cache key, such as the answers of a class.
        """
        with TemporaryDirectory() as working_directory:
            for name in self.file_names:
                destination = Path(working_directory, name)
                destination.parent.mkdir(parents=True, exist_ok=True)
                (self.directory / name).copy(destination)
            try:
                self.client.execute(cwd=working_directory, env=os.environ | KERNEL_ENVIRONMENT)
            except CellExecutionError as error:
                cell = self.notebook.cells[self.cell_index]
                lines = [line for output in cell.outputs for line in output.get("traceback", [])]
                traceback = ANSI_COLOR_CODE.sub("", "\n".join(lines))
                if error.ename in ("FileNotFoundError", "ModuleNotFoundError", "InputError"):
                    traceback += f"\n{UNDECLARED_FILE_HINT}"
                raise self._create_error(f"raised {error.ename}:\n{traceback}") from None
            except TimeoutError:
                raise self._create_error(f"did not finish in {self.client.timeout} s.") from None
            except DeadKernelError:
                raise self._create_error("ended the kernel. Memory may have run out.") from None

    def cancel(self) -> None:
        """Kill the kernel if it runs. A kernel that is starting executes no cell."""
        self.is_cancelled = True
        # The kernel's manager and its process exist only while the notebook runs.
        with suppress(AttributeError):
            self.client.km.provisioner.process.kill()

    def _start_cell(self, cell: NotebookNode, cell_index: int) -> None:
        self.cell_index = cell_index
        if self.is_cancelled:
            raise self._create_error("was cancelled.")

    def _reject_stderr(self, cell: NotebookNode, cell_index: int, execute_reply: dict) -> None:
        """Fail on a warning. It must not be cached, since the next run may not produce it."""
        stderr = "".join(output.text for output in cell.outputs if output.get("name") == "stderr")
        is_allowed = "remove-stderr" in cell.metadata.get("tags", [])
        if stderr and not is_allowed and execute_reply["content"]["status"] == "ok":
            raise self._create_error(f"wrote to stderr:\n{stderr}")

    def _create_error(self, cause: str) -> NotebookError:
        cell = self.notebook.cells[self.cell_index]
        first_line = cell.source.strip().partition("\n")[0]
        return NotebookError(f"cell {self.cell_index + 1} (`{first_line}`) {cause}")
