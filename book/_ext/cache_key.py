"""The key of an executed notebook: a digest of everything that its outputs depend on."""

import re
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path

import pooch
from nbformat import NotebookNode
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import drise_lit
from drise_lit.utils.hashing import compute_digest

LIBRARY_DIRECTORY = Path(drise_lit.__file__).parent
BOOK_EXTRAS = ("book", "huggingface")
# These tags change whether a cell runs, and whether an error or a warning in it fails the build.
EXECUTION_TAGS = {"raises-exception", "skip-execution", "remove-stderr"}
# Bytecode, hidden files, and the backups that editors write.
IGNORED_NAME = re.compile(r"__pycache__|\..*|.*~|#.*#")


def get_code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """Return the code cells of `notebook`, in order."""
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def compute_key(notebook: NotebookNode, input_digests: Sequence[str]) -> str:
    """Combine the code of `notebook` with the digests of its inputs. Prose is not in the key."""
    code_cells = []
    for cell in get_code_cells(notebook):
        tags = EXECUTION_TAGS.intersection(cell.metadata.get("tags", []))
        code_cells.append((cell.source, sorted(tags)))
    kernel_name = notebook.metadata.get("kernelspec", {}).get("name")
    return compute_digest(code_cells, kernel_name, list(input_digests))[:32]


def hash_library() -> str:
    """Hash the library's source, models and records, and the code that runs kernels."""
    extension_directory = Path(__file__).parent
    kernel_files = [extension_directory / "execution.py", extension_directory / "needs.py"]
    return hash_paths([LIBRARY_DIRECTORY, *kernel_files])


def hash_paths(paths: Iterable[Path]) -> str:
    """Hash the names and contents of files, and of all files in directories."""
    parts: list[str] = []
    for path in paths:
        if path.is_dir():
            children = [child for child in path.iterdir() if not IGNORED_NAME.fullmatch(child.name)]
            parts += [path.name, hash_paths(sorted(children))]
        else:
            parts += [path.name, pooch.file_hash(str(path))]
    return compute_digest(*parts)


def hash_dependencies() -> str:
    """Hash the versions of Python and of the installed packages.

    A package that a teacher installs for a lesson counts. One that only our other extras need does
    not, so that `make check` or `make test` does not invalidate the cache by installing its tools.
    """
    installed: dict[str, Distribution] = {}
    for distribution in distributions():  # in the order of `sys.path`, where the first one wins
        installed.setdefault(canonicalize_name(distribution.name), distribution)
    all_extras = installed["drise-lit"].metadata.get_all("Provides-Extra")
    book_dependencies = find_dependencies(installed, BOOK_EXTRAS)
    ignored_names = find_dependencies(installed, all_extras) - book_dependencies
    hashed_names = sorted(installed.keys() - ignored_names)
    versions = [(name, installed[name].version) for name in hashed_names]
    return compute_digest(sys.version, versions)


def find_dependencies(installed: dict[str, Distribution], extras: Iterable[str]) -> set[str]:
    """Find the packages that drise-lit with `extras` requires, directly or indirectly."""
    pending = [("drise-lit", extra) for extra in extras]
    visited = set()
    while pending:
        name, extra = pending.pop()
        if name not in installed or (name, extra) in visited:
            continue
        visited.add((name, extra))
        for requirement in map(Requirement, installed[name].requires or []):
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
                required_name = canonicalize_name(requirement.name)
                for required_extra in ("", *requirement.extras):
                    pending.append((required_name, required_extra))
    return {name for name, _ in visited}
