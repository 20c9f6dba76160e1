"""The external inputs of a notebook, which its metadata declares under the key `drise_lit`.

needs: names of files in `drise_lit.assets.FILES`, `MNIST`, or `hf:` and a model's repository
lesson: the notebook that shows recorded results when that data is unavailable
files: paths of files or directories beside the notebook, which it reads or imports
"""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from drise_lit import UnavailableError, assets
from drise_lit.utils.hashing import compute_digest


def read_declarations(notebook_path: Path) -> dict:
    """Return the `drise_lit` section of a notebook's metadata, or an empty dict."""
    notebook = json.loads(notebook_path.read_bytes())
    return notebook["metadata"].get("drise_lit", {})


def fetch_and_hash_data(name: str) -> str:
    """Find or download the data called `name`, and return a checksum of its content."""
    if name.startswith("hf:"):
        from drise_lit.detectors.factory import get_detector_fingerprint, load_detector

        return compute_digest(get_detector_fingerprint(load_detector(name)))
    if name == "MNIST":
        from drise_lit.characters.digits import load_mnist

        digits = load_mnist()
        return compute_digest(digits.images.tobytes(), digits.labels.tobytes())
    assets.fetch(name)  # which verifies the listed checksum
    checksum, *_ = assets.FILES[name]
    return checksum


def get_checksums(names: Iterable[str]) -> tuple[list[str], str | None]:
    """Fetch the named data, and return its checksums.

    Args:
        names: The entries of a `needs` list.

    Returns:
        The checksums and None; or an empty list and why the first missing item is unavailable.

    Raises:
        UnavailableError: If an item is missing and `DRISE_LIT_REQUIRE_DATA` is set, as it is in CI.
    """
    try:
        return [fetch_and_hash_data(name) for name in names], None
    except UnavailableError as error:
        if os.environ.get("DRISE_LIT_REQUIRE_DATA"):
            raise
        return [], str(error)


def get_unavailable_reason(names: Iterable[str]) -> str | None:
    """Return the error message for the first unavailable item of `names`, or None."""
    _, reason = get_checksums(names)
    return reason


def prepare_kernels() -> None:
    """Set the variables that kernels inherit: this Python, no progress bars, the data directory."""
    os.environ["TQDM_DISABLE"] = "1"
    os.environ["DRISE_LIT_STRICT"] = "1"  # a solution that fails its check is an error
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    data_directory = os.environ.get("DRISE_LIT_DATA")
    if data_directory:  # it must be absolute, because a kernel starts in another directory
        os.environ["DRISE_LIT_DATA"] = str(Path(data_directory).expanduser().resolve())
