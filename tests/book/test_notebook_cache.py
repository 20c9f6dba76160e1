"""The book's execution and cache, tested by building a small book with real kernels."""

import hashlib
import io
import os
import signal
import subprocess
import sys
import time
from importlib.metadata import PathDistribution, distributions
from pathlib import Path
from types import SimpleNamespace

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from book._ext import cache_key, notebook_cache
from drise_lit import assets

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
CONFIGURATION = """
extensions = ["myst_nb", "book._ext.notebook_pages"]
nb_execution_mode = "cache"
nb_execution_timeout = 120
exclude_patterns = ["_build"]
"""
KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}


class Book:
    """A Sphinx project whose notebooks append their names to a log when they are executed."""

    def __init__(self, directory):
        self.directory = directory
        self.log_path = directory / "executions.log"
        self.log_path.touch()
        (directory / "conf.py").write_text(CONFIGURATION)
        (directory / "index.md").write_text("# Book\n\n```{toctree}\n:glob:\n*\n```\n")

    def get_log_statement(self, name):
        return f"with open({str(self.log_path)!r}, 'a') as log: print({name!r}, file=log)"

    def write_notebook(self, name, *sources, prose="Prose.", **declarations):
        cells = [new_markdown_cell(f"# {name}\n\n{prose}")]
        cells += [new_code_cell(source) for source in (self.get_log_statement(name), *sources)]
        metadata = {"kernelspec": KERNELSPEC, "drise_lit": declarations}
        nbformat.write(new_notebook(cells=cells, metadata=metadata), self.get_path(name))

    def get_path(self, name):
        return self.directory / f"{name}.ipynb"

    def build(self):
        """Build the book, and return the names of the notebooks that were executed."""
        self.log_path.write_text("")
        with docutils_namespace():
            application = Sphinx(
                srcdir=self.directory,
                confdir=self.directory,
                outdir=self.directory / "_build/html",
                doctreedir=self.directory / "_build/doctrees",
                buildername="html",
                status=None,
                warning=io.StringIO(),
            )
            application.build()
        return self.read_log()

    def read_log(self):
        return sorted(self.log_path.read_text().split())

    def read_page(self, name):
        return (self.directory / f"_build/html/{name}.html").read_text("utf-8")


@pytest.fixture
def library_directory(tmp_path, monkeypatch):
    directory = tmp_path / "library"
    for name in ("module.py", "models/model.weights", "results/record.json"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("original")
    monkeypatch.setattr(cache_key, "LIBRARY_DIRECTORY", directory)
    return directory


@pytest.fixture
def book(tmp_path, monkeypatch, library_directory):
    monkeypatch.setattr(os, "environ", dict(os.environ))  # the extension sets variables
    monkeypatch.delitem(os.environ, "DRISE_LIT_REQUIRE_DATA", raising=False)
    (tmp_path / "book").mkdir()
    return Book(tmp_path / "book")


def publish_data(monkeypatch, directory, content):
    """List `sample.txt` as a download with this content, and return its path in the data."""
    monkeypatch.setitem(os.environ, "DRISE_LIT_DATA", str(directory))
    monkeypatch.setitem(os.environ, "DRISE_LIT_OFFLINE", "1")
    monkeypatch.setitem(assets.FILES, "sample.txt", (hashlib.sha256(content).hexdigest(), "url"))
    path = directory / "sample.txt"
    path.write_bytes(content)
    return path


def write_distribution(directory, name, version, extra_metadata=""):
    path = directory / f"{name}.dist-info"
    path.mkdir(parents=True, exist_ok=True)
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{extra_metadata}"
    (path / "METADATA").write_text(metadata)
    return PathDistribution(path)


def test_only_code_change_invalidates_cache(book):
    book.write_notebook("first", "1111 * 2")
    book.write_notebook("second")
    assert book.build() == ["first", "second"]
    assert book.build() == []

    book.write_notebook("first", "1111 * 2", prose="A corrected sentence.")
    assert book.build() == []
    assert "A corrected sentence." in book.read_page("first")
    assert "2222" in book.read_page("first")

    book.write_notebook("first", "1111 * 3")
    assert book.build() == ["first"]
    assert "3333" in book.read_page("first")
    assert len(list(book.directory.glob("_build/cache/first/*"))) == 1


def test_edited_caption_is_shown_with_cached_figure(book):
    source = "from PIL import Image\nImage.new('RGB', (4, 4))"
    book.write_notebook("lesson", source)
    notebook = nbformat.read(book.get_path("lesson"), as_version=4)
    for caption, expected_executions in [("Old caption", ["lesson"]), ("New caption", [])]:
        notebook.cells[-1].metadata["mystnb"] = {"figure": {"caption": caption}}
        nbformat.write(notebook, book.get_path("lesson"))
        assert book.build() == expected_executions
        assert caption in book.read_page("lesson")


def test_markdown_page_with_code_is_cached(book):
    front_matter = "---\nfile_format: mystnb\nkernelspec:\n  name: python3\n---\n"
    cell = f"```{{code-cell}}\n{book.get_log_statement('manual')}\n1111 * 4\n```\n"
    for prose, expected_executions in [("Old prose.", ["manual"]), ("New prose.", [])]:
        (book.directory / "manual.md").write_text(f"{front_matter}# Manual\n{prose}\n\n{cell}")
        assert book.build() == expected_executions
        assert prose in book.read_page("manual")
        assert "4444" in book.read_page("manual")


def test_change_to_library_source_models_or_records_invalidates_cache(book, library_directory):
    book.write_notebook("lesson")
    book.build()
    for name in ("module.py", "models/model.weights", "results/record.json"):
        (library_directory / name).write_text("modified")
        assert book.build() == ["lesson"], name
    (library_directory / "__pycache__").mkdir()
    (library_directory / "__pycache__/module.pyc").write_text("bytecode")
    (library_directory / "module.py").touch()
    assert book.build() == []


def test_dependency_upgrade_invalidates_cache(book, tmp_path, monkeypatch):
    book.write_notebook("lesson")
    book.build()
    upgraded_numpy = write_distribution(tmp_path, "numpy", "99")
    monkeypatch.setattr(cache_key, "distributions", lambda: [upgraded_numpy, *distributions()])
    assert book.build() == ["lesson"]


def test_key_ignores_only_packages_of_other_extras(tmp_path, monkeypatch):
    requirements = (
        "Provides-Extra: book\nProvides-Extra: test\n"
        "Requires-Dist: Book_Tool[plugin]; extra == 'book'\nRequires-Dist: linter; extra == 'test'"
    )
    write_distribution(tmp_path, "drise_lit", "1", requirements)
    write_distribution(tmp_path, "book_tool", "1", "Requires-Dist: shared; extra == 'plugin'")
    write_distribution(tmp_path, "shared", "1")
    monkeypatch.setattr(cache_key, "distributions", lambda: distributions(path=[str(tmp_path)]))
    digests = [cache_key.hash_dependencies()]

    write_distribution(tmp_path, "linter", "1", "Requires-Dist: parser\nRequires-Dist: shared")
    write_distribution(tmp_path, "parser", "1")
    assert cache_key.hash_dependencies() == digests[0]

    for name in ("shared", "teachers_package"):
        write_distribution(tmp_path, name, "2")
        digests.append(cache_key.hash_dependencies())
    assert len(set(digests)) == 3


def test_change_to_declared_data_invalidates_only_its_notebook(book, tmp_path, monkeypatch):
    publish_data(monkeypatch, tmp_path, b"original")
    book.write_notebook("case", needs=["sample.txt"], lesson="lesson")
    book.write_notebook("lesson")
    book.build()
    publish_data(monkeypatch, tmp_path, b"modified")
    assert book.build() == ["case"]


def test_page_with_missing_data_is_never_cached(book, tmp_path, monkeypatch, capsys):
    publish_data(monkeypatch, tmp_path, b"content").unlink()
    book.write_notebook("case", "1111 * 5", needs=["sample.txt"], lesson="lesson")
    assert book.build() == []
    assert "This page was not run" in book.read_page("case")
    assert "Rendered without running: case" in capsys.readouterr().out
    assert not list(book.directory.glob("_build/cache/case/*"))

    publish_data(monkeypatch, tmp_path, b"content")
    assert book.build() == ["case"]
    assert "This page was not run" not in book.read_page("case")
    assert "5555" in book.read_page("case")


def test_notebook_can_read_only_declared_files(book):
    (book.directory / "answers.csv").write_text("undeclared")
    (book.directory / "data").mkdir()
    source = "import os\nassert os.listdir() == ['data']\nopen('data/value.txt').read()"
    book.write_notebook("lesson", source, files=["data"])
    for content in ("original value", "modified value"):
        (book.directory / "data/value.txt").write_text(content)
        assert book.build() == ["lesson"]
        assert content in book.read_page("lesson")


def test_undeclared_file_error_explains_declaration(book):
    (book.directory / "photo.jpg").touch()
    book.write_notebook("lesson", "open('photo.jpg')")
    with pytest.raises(SystemExit, match="list it in the notebook's metadata"):
        book.build()


def test_corrupt_notebook_error_names_file(book):
    book.get_path("lesson").write_text("<<<<<<< HEAD")
    with pytest.raises(SystemExit, match="Cannot read .*lesson.ipynb as a notebook"):
        book.build()


@pytest.mark.parametrize("file_name", ["missing.jpg", "../library"])
def test_declared_file_must_be_in_notebook_directory(book, file_name):
    book.write_notebook("lesson", files=[file_name])
    with pytest.raises(SystemExit, match=f"lesson declares the file '{file_name}'"):
        book.build()


@pytest.mark.parametrize(
    "source, expected_cause",
    [
        ("1 / 0", "raised ZeroDivisionError"),
        ("import warnings; warnings.warn('low memory')", "wrote to stderr"),
        ("import os; os._exit(1)", "ended the kernel"),
    ],
)
def test_failed_build_names_cell_and_caches_other_notebooks(book, source, expected_cause):
    book.write_notebook("broken", source)
    book.write_notebook("working")
    with pytest.raises(SystemExit) as failure:
        book.build()
    assert f"broken failed: cell 3 (`{source}`) {expected_cause}" in str(failure.value)
    assert not list(book.directory.glob("_build/cache/broken/*"))
    book.write_notebook("broken")
    assert book.build() == ["broken"]


def test_timeout_error_names_cell(book):
    (book.directory / "conf.py").write_text(f"{CONFIGURATION}nb_execution_timeout = 5")
    book.write_notebook("lesson", "import time; time.sleep(600)")
    with pytest.raises(SystemExit, match="lesson failed: cell 3 .* did not finish in 5 s"):
        book.build()


def test_result_is_discarded_if_library_changes_during_build(book, library_directory):
    book.write_notebook("lesson", f"open({str(library_directory / 'new.py')!r}, 'w').close()")
    with pytest.raises(SystemExit, match="the library changed during the build"):
        book.build()
    assert not list(book.directory.glob("_build/cache/lesson/*"))


def test_notebooks_run_in_parallel_on_one_thread_each(book, monkeypatch, capsys):
    monkeypatch.setattr(notebook_cache, "get_worker_count", lambda: 2)
    wait_for_both = f"while len(open({str(book.log_path)!r}).readlines()) < 2: pass"
    for name in ("first", "second"):
        book.write_notebook(
            name, wait_for_both, "import torch; assert torch.get_num_threads() == 1"
        )
    assert book.build() == ["first", "second"]
    assert "[ 2/ 2]" in capsys.readouterr().out


@pytest.mark.parametrize(
    "core_count, available_gb, container_limit, expected_count",
    [(2, 64, "max", 2), (16, 8, "max", 3), (16, 1, "max", 1), (16, 64, "5000000000", 2)],
)
def test_cores_and_memory_limit_worker_count(
    tmp_path, monkeypatch, core_count, available_gb, container_limit, expected_count
):
    memory = SimpleNamespace(available=available_gb * 10**9)
    monkeypatch.setattr(notebook_cache.joblib, "cpu_count", lambda: core_count)
    monkeypatch.setattr(notebook_cache.psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(notebook_cache, "CONTAINER_MEMORY_LIMIT", tmp_path / "memory.max")
    (tmp_path / "memory.max").write_text(f"{container_limit}\n")
    assert notebook_cache.get_worker_count() == expected_count


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_interrupted_build_caches_finished_notebooks_and_kills_kernels(book):
    book.write_notebook("finished")
    book.write_notebook("slow", "import time; time.sleep(600)")
    # A background job ignores SIGINT, and so would its child processes.
    program = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from sphinx.cmd.build import main; sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", program, "-q", book.directory, book.directory / "_build/html"]
    options = {"cwd": ROOT, "text": True, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = psutil.Popen(command, **options)
    assert any("finished" in line and "ran in" in line for line in process.stdout)
    deadline = time.monotonic() + 120
    while "slow" not in book.read_log() and time.monotonic() < deadline:
        time.sleep(0.05)
    kernels = [child for child in process.children() if "ipykernel" in str(child.cmdline())]
    process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=120)
    assert process.returncode != 0
    assert "Interrupted" in stderr
    assert kernels
    assert not any(kernel.is_running() for kernel in kernels)
    assert [path.parent.name for path in book.directory.glob("_build/cache/*/*")] == ["finished"]
