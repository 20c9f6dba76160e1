"""A Sphinx extension that executes outdated notebooks in parallel, before Sphinx reads any page.

Each result is stored as `_build/cache/PAGE/KEY.ipynb`. MyST-NB's own jupyter-cache would miss a
change to the library and react to an edited caption, so it is only refilled from those files.
"""

import shutil
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import joblib
import nbformat
import psutil
from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn
from myst_nb.core.read import create_nb_reader

from book._ext.cache_key import (
    compute_key,
    get_code_cells,
    hash_dependencies,
    hash_library,
    hash_paths,
)
from book._ext.execution import NotebookError, NotebookExecution
from book._ext.needs import get_checksums, prepare_kernels
from drise_lit.utils.files import write_atomically

KERNEL_MEMORY_BYTES = 2_500_000_000
CONTAINER_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass
class Page:
    """A page with code cells. It has either a path in the cache, or a reason for not running."""

    name: str
    execution: NotebookExecution
    needs_data: bool
    cache_path: Path | None = None
    unavailable_reason: str | None = None


def get_worker_count() -> int:
    """Return how many kernels the cores and the available memory allow, also in a container."""
    available_bytes = psutil.virtual_memory().available
    if CONTAINER_MEMORY_LIMIT.exists():
        limit = CONTAINER_MEMORY_LIMIT.read_text().strip()
        if limit != "max":
            available_bytes = min(available_bytes, int(limit))
    return max(1, min(joblib.cpu_count(), available_bytes // KERNEL_MEMORY_BYTES))


def read_notebook(env, page_name: str) -> nbformat.NotebookNode | None:
    """Read a page as MyST-NB does. Returns None for Markdown without code cells."""
    path = Path(env.doc2path(page_name))
    text = path.read_text("utf-8")
    reader = create_nb_reader(str(path), env.myst_config, env.mystnb_config, text)
    try:
        return reader.read(text) if reader else None
    except ValueError as error:
        sys.exit(f"Cannot read {path} as a notebook: {error}")


def find_pages(env, cache_root: Path, shared_digests: list[str]) -> dict[str, Page]:
    """Find the pages with code cells, fetch their data, and compute their keys."""
    pages = {}
    for name in sorted(env.found_docs):
        notebook = read_notebook(env, name)
        if notebook is None:
            continue
        declarations = notebook.metadata.get("drise_lit", {})
        directory = Path(env.doc2path(name)).parent
        file_names = declarations.get("files", [])
        for file_name in file_names:
            is_inside = not Path(file_name).is_absolute() and ".." not in Path(file_name).parts
            if not is_inside or not (directory / file_name).exists():
                sys.exit(f"{name} declares the file {file_name!r}, which is not in {directory}.")
        timeout_seconds = env.mystnb_config.execution_timeout
        execution = NotebookExecution(notebook, directory, file_names, timeout_seconds)
        page = Page(name, execution, needs_data="needs" in declarations)
        checksums, page.unavailable_reason = get_checksums(declarations.get("needs", []))
        if page.unavailable_reason is None:
            files_digest = hash_paths(directory / file_name for file_name in file_names)
            key = compute_key(notebook, [*shared_digests, *checksums, files_digest])
            page.cache_path = cache_root / name / f"{key}.ipynb"
        pages[name] = page
    return pages


def execute_and_store(page: Page, library_digest: str) -> float:
    """Execute a page, and replace its cached result. Returns the time in seconds."""
    print(f"{'':8}{page.name:<40}started\n", end="", flush=True)  # one write, from any thread
    start_time = time.perf_counter()
    page.execution.run()
    if hash_library() != library_digest:
        raise NotebookError("the library changed during the build. Build again.")
    for outdated_path in page.cache_path.parent.glob("*.ipynb"):
        outdated_path.unlink()
    with write_atomically(page.cache_path) as temporary_path:
        nbformat.write(page.execution.notebook, temporary_path)
    return time.perf_counter() - start_time


def execute_pages(pages: list[Page], worker_count: int, library_digest: str) -> list[str]:
    """Execute all pages, also after a failure. Returns a message for each page that failed."""
    failures = []
    futures: dict[Future, Page] = {}
    with ThreadPoolExecutor(worker_count) as pool:
        try:
            for page in pages:
                futures[pool.submit(execute_and_store, page, library_digest)] = page
            for number, future in enumerate(as_completed(futures), start=1):
                name = futures[future].name
                try:
                    outcome = f"ran in {future.result():.0f} s"
                except Exception as error:  # also a kernel that is missing or does not start
                    outcome = "FAILED"
                    failures.append(f"{name} failed: {error}")
                print(f"[{number:2}/{len(pages):2}] {name:<40}{outcome}\n", end="", flush=True)
        finally:  # after an interrupt, do not wait for the remaining notebooks
            pool.shutdown(wait=False, cancel_futures=True)
            for page in pages:
                page.execution.cancel()
    return failures


def supply_outputs(pages: list[Page], jupyter_cache_directory: str) -> None:
    """Give MyST-NB each page's current cells, with the cached outputs of its code cells."""
    shutil.rmtree(jupyter_cache_directory, ignore_errors=True)
    jupyter_cache = get_cache(jupyter_cache_directory)
    for page in pages:
        notebook = page.execution.notebook
        executed = nbformat.read(page.cache_path, as_version=4)
        notebook.metadata["language_info"] = executed.metadata["language_info"]
        cell_pairs = zip(get_code_cells(notebook), get_code_cells(executed), strict=True)
        for cell, executed_cell in cell_pairs:
            cell.outputs = executed_cell.outputs
            cell.execution_count = executed_cell.execution_count
        bundle = CacheBundleIn(notebook, page.name)
        jupyter_cache.cache_notebook_bundle(bundle, check_validity=False, overwrite=True)


def update_cache(app, env, added, changed, removed) -> list[str]:
    """Bring the cache up to date. Returns the pages whose outputs Sphinx must read."""
    # On first use matplotlib builds a font cache, and warns if that is slow. No kernel should.
    import matplotlib.font_manager  # noqa: F401

    library_digest = hash_library()
    shared_digests = [library_digest, hash_dependencies()]
    app.notebook_pages = find_pages(env, Path(app.outdir).parent / "cache", shared_digests)
    runnable_pages = [page for page in app.notebook_pages.values() if page.cache_path]
    outdated_pages = [page for page in runnable_pages if not page.cache_path.exists()]
    # The case studies take longest. Starting with them keeps all workers busy until the end.
    outdated_pages.sort(key=lambda page: not page.needs_data)
    worker_count = get_worker_count()
    cached_count = len(runnable_pages) - len(outdated_pages)
    summary = f"Notebooks: {cached_count} cached, {len(outdated_pages)} to execute"
    if outdated_pages:
        summary += f", {worker_count} at a time"
    print(f"{summary}.", flush=True)
    try:
        failures = execute_pages(outdated_pages, worker_count, library_digest)
    except KeyboardInterrupt:
        sys.exit("Interrupted. The notebooks that finished are cached.")
    if failures:
        sys.exit("\n\n".join([*failures, "The other notebooks are cached."]))
    supply_outputs(runnable_pages, env.mystnb_config.execution_cache_path)
    print("Rendering the pages.", flush=True)
    return list(app.notebook_pages)


def setup(app):
    """Register the extension with Sphinx."""
    prepare_kernels()
    app.notebook_pages = {}
    app.connect("env-get-outdated", update_cache)
