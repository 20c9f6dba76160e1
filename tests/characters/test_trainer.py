import numpy as np
import pytest
import torch

from drise_lit import InputError
from drise_lit.characters import draw_characters, train


def measure_left_saliency_fraction(letters, guided_columns):
    """Guide the first 26 images, and return the fraction of the others' saliency on the left."""
    maps = np.zeros_like(letters.images)
    maps[:26, :, guided_columns] = 1
    network = train(letters, maps, weight=10, epochs=15)
    unguided_letters = letters[26:]
    cams = network.maps(unguided_letters, unguided_letters.labels)
    return cams[..., :24].sum() / cams.sum()


def test_all_classes_loss_prevents_shortcut_learning():
    training_set = draw_characters(split="train", per_class=8, shortcut=1, mark="specks")
    validation_set = draw_characters(split="validation", per_class=8, shortcut=1, mark="specks")
    baseline_network = train(training_set)
    guided_network = train(training_set, training_set.strokes, loss="all-classes")
    baseline_accuracy = baseline_network.right(validation_set).mean()
    guided_accuracy = guided_network.right(validation_set).mean()
    assert guided_accuracy > baseline_accuracy + 0.2


def test_zero_weight_equals_baseline_and_global_rng_is_unchanged(letters):
    rng_state = torch.get_rng_state()
    expected = train(letters, None, weight=0, epochs=2).probabilities(letters)
    actual = train(letters, letters.strokes, weight=0, epochs=2).probabilities(letters)
    assert np.allclose(actual, expected, atol=1e-5)
    assert torch.equal(torch.get_rng_state(), rng_state)


def test_guidance_generalizes_to_images_without_maps(letters):
    assert measure_left_saliency_fraction(letters, guided_columns=slice(0, 24)) > 0.6
    assert measure_left_saliency_fraction(letters, guided_columns=slice(24, 48)) < 0.4


@pytest.mark.parametrize(
    ("create_maps", "expected_message"),
    [
        (lambda _: np.ones((3, 4, 4)), r"shape \(52, height, width\); got \(3, 4, 4\)"),
        (np.negative, "non-negative"),
        (np.zeros_like, "only zeros"),
    ],
)
def test_invalid_maps_are_rejected(letters, create_maps, expected_message):
    with pytest.raises(InputError, match=expected_message):
        train(letters, create_maps(letters.images))


@pytest.mark.parametrize(
    ("image_count", "options", "expected_message"),
    [
        (0, {}, "characters must have at least 1 image"),
        (2, {"epochs": 0}, "epochs must be at least 1; got 0"),
        (2, {"weight": -1}, "weight must be finite and at least 0; got -1"),
    ],
)
def test_error_names_invalid_argument(letters, image_count, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        train(letters[:image_count], **options)
