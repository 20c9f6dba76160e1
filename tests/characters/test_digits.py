import pytest

from drise_lit import UnavailableError
from drise_lit.characters import load_attention_mnist


def test_clicked_digits_are_excluded_from_evaluation_and_clicks_align_with_ink(require_assets):
    require_assets("attention-mnist/mnist.json")
    try:
        digits, clicks, validation_set, test_set = load_attention_mnist()
    except UnavailableError as error:
        pytest.skip(str(error))
    assert len(digits) == 150
    assert len(clicks) == 1736 * 11
    assert len(test_set) == 10_000 - 23
    assert set(digits.sources).isdisjoint(validation_set.sources)
    assert set(digits.sources).isdisjoint(test_set.sources)

    x, y = (28 * clicks[["x", "y"]].to_numpy().T).astype(int).clip(0, 27)
    ink_at_clicks = digits.images[clicks["image"], y, x].mean()
    ink_at_transposed_clicks = digits.images[clicks["image"], x, y].mean()
    assert ink_at_clicks > 1.2 * ink_at_transposed_clicks


def test_unavailable_mnist_error_names_data_directory(monkeypatch, tmp_path):
    monkeypatch.setattr("drise_lit.assets.get_data_directories", lambda: [tmp_path])
    monkeypatch.setenv("DRISE_LIT_OFFLINE", "1")
    with pytest.raises(UnavailableError, match="MNIST.*raw"):
        load_attention_mnist()
