"""CC0 and public-domain photographs that are bundled with scikit-image and matplotlib."""

from matplotlib.cbook import get_sample_data
from PIL import Image
from skimage import data

from drise_lit.images import load_image
from drise_lit.utils.validation import validate_choice

FREE_PHOTOS = ("astronaut", "chelsea", "coffee", "camera", "grace_hopper")


def free_photo(name: str) -> Image.Image:
    """Load a bundled sample photograph. None of them needs a download.

    Args:
        name: One of `FREE_PHOTOS`: `astronaut`, `chelsea`, `coffee`, `camera` or `grace_hopper`.

    Returns:
        The photograph as an RGB image.

    Raises:
        InputError: If `name` is unknown.
    """
    validate_choice("name", name, FREE_PHOTOS)
    if name == "grace_hopper":
        return load_image(get_sample_data("grace_hopper.jpg", asfileobj=False))
    load_pixels = getattr(data, name)
    return load_image(load_pixels())
