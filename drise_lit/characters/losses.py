"""Two losses that train a network to use the image regions that a guide marks.

A guide is a fixation map at the resolution of the network's last feature map. An image whose guide
is all zero has no guide, and contributes to neither loss.
"""

from torch import Tensor
from torch.nn import functional as F

UNATTENDED_THRESHOLD = 0.2  # as a fraction of the guide's peak


def guidance_loss(cams: Tensor, guides: Tensor) -> Tensor:
    """Compute VEGAM's loss, the mean squared error between Grad-CAM maps and their guides.

    Args:
        cams: The modified Grad-CAM maps, of shape (images, cells, cells).
        guides: The guides, of the same shape. Each is scaled to a peak of 1.

    Returns:
        A scalar, which is 0 if no image has a guide.
    """
    peaks = guides.amax(dim=(1, 2))
    has_guide = peaks > 0
    targets = guides[has_guide] / peaks[has_guide, None, None]
    errors = cams[has_guide] - targets
    return errors.square().sum() / max(1, errors.numel())


def all_classes_loss(evidence: Tensor, guides: Tensor) -> Tensor:
    """Compute this library's loss, which penalises unattended cells that favour any class.

    A cell is unattended if the guide is below a fifth of its peak there and in all eight
    neighbouring cells. Penalising what lies outside a guide is the idea of Ross, Hughes and
    Doshi-Velez (2017).

    Args:
        evidence: Each cell's contribution to each logit, of shape (images, classes, cells, cells).
        guides: The guides, of shape (images, cells, cells).

    Returns:
        The variance of `evidence` over the classes, averaged over the unattended cells. It is a
        scalar, which is 0 if no cell is unattended.
    """
    peaks = guides.amax(dim=(1, 2), keepdim=True)
    dilated_guides = F.max_pool2d(guides, kernel_size=3, stride=1, padding=1)
    is_unattended = dilated_guides < UNATTENDED_THRESHOLD * peaks
    deviations = evidence - evidence.mean(dim=1, keepdim=True)
    variances = deviations.square().mean(dim=1)
    unattended_count = is_unattended.sum().clamp(min=1)
    return (variances * is_unattended).sum() / unattended_count
