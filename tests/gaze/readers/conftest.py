import pytest

from drise_lit.gaze import read_gaze


@pytest.fixture(scope="module")
def read_gaze_text(tmp_path_factory):
    """Return a function that writes text to a file and reads it. Each `|` becomes a tab."""
    path = tmp_path_factory.mktemp("gaze") / "gaze.txt"

    def write_and_read(text, encoding="utf-8", **options):
        path.write_bytes(text.replace("|", "\t").encode(encoding))
        return read_gaze(path, **options)

    return write_and_read
