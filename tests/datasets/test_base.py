from drise_lit.datasets import Subset
from tests.fakes import TwoCats


def test_subset_preserves_order_and_repeated_indices():
    subset = Subset(TwoCats(5), [3, 0, 3])
    expected_names = ["image 3", "image 0", "image 3"]
    assert list(subset.names) == expected_names
    assert [sample.name for sample in subset] == expected_names
