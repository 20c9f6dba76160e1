"""Maps that do not depend on the model. A metric that rates them highly is a weak test of maps."""

from collections.abc import Sequence

import torch
from PIL import Image
from skimage import color, filters

from drise_lit.detectors import Detector
from drise_lit.saliency.maps import Saliency
from drise_lit.saliency.targets import Target

SIGMAS_PER_BOX_SIDE = 4


def blob(detector: Detector, image: Image.Image, targets: Sequence[Target]) -> Saliency:
    r"""Centre a Gaussian on each box. This is the centre bias of the saliency literature.

    For a box of width :math:`w` and height :math:`h` around :math:`(x_0, y_0)`,

    .. math:: H(x, y) = \exp\Bigl(-8 \frac{(x - x_0)^2}{w^2} - 8 \frac{(y - y_0)^2}{h^2}\Bigr)

    Args:
        detector: Only its preprocessing is used, which sets the maps' resolution.
        image: The upright RGB image.
        targets: The boxes to put a Gaussian on.

    Returns:
        One map from 0 to 1 for each target.

    Example:
        >>> target = dl.Target((90, 30, 150, 90), "dog")
        >>> dl.explain("street-yolo", dl.sample_scene(), target, method="blob").peaks.round(-1)
        array([[120.,  60.]])
    """
    _, frame = detector.prepare(image)
    rows, columns = frame.window
    x = torch.arange(columns.start, columns.stop) + 0.5  # pixel centres
    y = torch.arange(rows.start, rows.stop)[:, None] + 0.5
    boxes = frame.to_input(torch.tensor([target.box for target in targets]))
    x1, y1, x2, y2 = boxes.T[..., None, None]  # each is shaped (targets, 1, 1)
    x_sigmas = (x2 - x1) / SIGMAS_PER_BOX_SIDE
    y_sigmas = (y2 - y1) / SIGMAS_PER_BOX_SIDE
    x_distances = (x - (x1 + x2) / 2) / x_sigmas
    y_distances = (y - (y1 + y2) / 2) / y_sigmas
    maps = torch.exp(-(x_distances**2 + y_distances**2) / 2)
    return Saliency(maps, reliability=1)


def edges(detector: Detector, image: Image.Image, targets: Sequence[Target]) -> Saliency:
    r"""Detect the image's edges, which Adebayo et al. (2018) use as a control.

    With Sobel's derivatives of the grey image :math:`I`,

    .. math:: H = \sqrt{\bigl((\partial_x I)^2 + (\partial_y I)^2\bigr) / 2}

    Args:
        detector: Only its preprocessing is used, which sets the maps' resolution.
        image: The upright RGB image.
        targets: Only their number is used.

    Returns:
        The same non-negative map for each target.

    Example:
        >>> first, second, *_ = dl.explain("street-yolo", dl.sample_scene(), method="edges").maps
        >>> bool((first == second).all())
        True
    """
    pixels, frame = detector.prepare(image)
    grey_image = color.rgb2gray(pixels[:, *frame.window].numpy(), channel_axis=0)
    edge_map = filters.sobel(grey_image)
    return Saliency([edge_map] * len(targets), reliability=1)


def colour(detector: Detector, image: Image.Image, targets: Sequence[Target]) -> Saliency:
    r"""Measure how purple each pixel is. This finds the scenes' suitcases without any model.

    .. math:: H = R + B - 2G

    Args:
        detector: Only its preprocessing is used, which sets the maps' resolution.
        image: The upright RGB image.
        targets: Only their number is used.

    Returns:
        The same map, from -2 to 2, for each target.

    Example:
        >>> result = dl.explain("street-yolo", dl.sample_scene(), method="colour")
        >>> bool((result.maps[0] == result.maps[1]).all())
        True
    """
    pixels, frame = detector.prepare(image)
    red, green, blue = pixels[:, *frame.window]
    purple_map = red + blue - 2 * green
    return Saliency([purple_map] * len(targets), reliability=1)
