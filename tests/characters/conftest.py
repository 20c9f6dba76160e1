import pytest

from drise_lit.characters import draw_characters


@pytest.fixture(scope="session")
def letters():
    """Return 52 Latin letters, which are A to Z twice."""
    return draw_characters(per_class=2)
