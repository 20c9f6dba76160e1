import numpy as np
from PIL import Image, ImageOps

from drise_lit.characters import read_characters


def test_white_black_and_transparent_backgrounds_give_same_ink(letters, tmp_path):
    class_directory = tmp_path / "A"
    class_directory.mkdir()
    black_on_white = Image.fromarray(letters.picture(0))
    white_on_black = ImageOps.invert(black_on_white)
    black_on_transparent = Image.merge("LA", [Image.new("L", black_on_white.size), white_on_black])
    black_on_white.save(class_directory / "1.png")
    white_on_black.save(class_directory / "2.PNG")
    black_on_transparent.save(class_directory / "3.png")
    (class_directory / "._1.png").write_bytes(b"macOS metadata")

    images = read_characters(tmp_path).images
    assert len(images) == 3
    assert np.allclose(images, letters.images[0], atol=0.01)
