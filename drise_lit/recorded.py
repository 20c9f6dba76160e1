"""Stored results of runs that take too long for a lesson.

`benchmarks/records.py` writes and verifies them.
"""

from pathlib import Path
from typing import Any

from drise_lit.utils.files import PathLike, read_json

FORMAT_VERSION = 1
#: The directory of the recorded runs, which is part of the package. Their maps are in `maps/`.
RESULTS = Path(__file__).parent / "results"


def load_record(name: PathLike) -> dict[str, Any]:
    """Load the results of a recorded run.

    Args:
        name: The name of a record in `RESULTS`, such as `"markers"`, or the path of a `.json` file.

    Returns:
        The results, with the `command`, `model`, `data` and `settings` that produced them.

    Raises:
        InputError: If the file is unreadable or has an unsupported format version.
    """
    path = name if Path(name).suffix else RESULTS / f"{name}.json"
    return read_json(path, FORMAT_VERSION)
