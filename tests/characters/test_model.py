import pytest
import torch

from drise_lit import InputError
from drise_lit.characters import CharacterNet, draw_characters
from drise_lit.saliency.gradients import compute_cam


@pytest.mark.parametrize("modified", [True, False])
def test_cam_matches_backward_pass(letters, modified):
    network = CharacterNet(letters)
    labels = torch.tensor(letters.labels)
    logits, activations = network(torch.tensor(letters.images))
    class_logits = logits.gather(1, labels[:, None])
    (gradients,) = torch.autograd.grad(class_logits.sum(), activations)
    expected = compute_cam(activations, gradients, modified)
    assert expected.any()
    assert torch.allclose(network.cam(activations, labels, modified), expected)


def test_evidence_sums_to_logits(letters):
    network = CharacterNet(letters)
    logits, activations = network(torch.tensor(letters.images))
    actual = network.evidence(activations).sum(dim=(2, 3)) + network.dense.bias
    assert torch.allclose(actual, logits, atol=1e-5)


def test_predict_rejects_different_classes(letters):
    network = CharacterNet(letters)
    consonants = draw_characters("devanagari", per_class=1)
    with pytest.raises(InputError, match="differ in their classes"):
        network.predict(consonants)
