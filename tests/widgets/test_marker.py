import numpy as np
import pytest
from bs4 import BeautifulSoup

import drise_lit as dl
from drise_lit.datasets import MARKERS
from drise_lit.widgets import MarkerMover

BLUE_MARKER = MARKERS["fire hydrant"]
SCENE_SEED = 30
SKY_POSITION = (190, 30)
INTERMEDIATE_POSITION = (250, 60)
BOLLARD_POSITION = (312, 227)  # the top left corner of a bollard


@pytest.fixture
def mover():
    detectors = {name: dl.load_detector(name) for name in ("street-yolo", "street-yolo-marked")}
    positions = {"sky": SKY_POSITION, "bollard": BOLLARD_POSITION}
    return MarkerMover(detectors, dl.street_scene(SCENE_SEED).image, BLUE_MARKER, positions)


def count_images_with_marker(mover, position):
    colours = [picture.image.getpixel(position) for picture in mover.pictures.values()]
    return sum(np.array_equal(colour, BLUE_MARKER.colour) for colour in colours)


def test_drag_moves_marker_on_both_images_and_changes_only_biased_model(mover):
    clean_caption, biased_caption = mover.captions.values()
    assert count_images_with_marker(mover, SKY_POSITION) == 2
    assert biased_caption.value == "no change"

    positions = [SKY_POSITION, INTERMEDIATE_POSITION, BOLLARD_POSITION]
    points = np.divide(positions, mover.image.size).tolist()
    mover.pictures["street-yolo"].on_drag(points[:2], False)
    assert count_images_with_marker(mover, INTERMEDIATE_POSITION) == 2
    assert count_images_with_marker(mover, SKY_POSITION) == 0

    mover.pictures["street-yolo"].on_drag(points, True)
    assert "changed label: fire hydrant" in biased_caption.value
    assert "hydrant" not in clean_caption.value
    assert mover.error.value == ""


def test_static_html_has_frame_for_each_position(mover):
    page = BeautifulSoup(mover.render_static_html(), "html.parser")
    sky_frame, bollard_frame = page.select("img")
    assert "sky" in sky_frame["alt"]
    assert "bollard" in bollard_frame["alt"]
    assert sky_frame["src"] != bollard_frame["src"]


def test_empty_places_is_rejected():
    detectors = {"street-yolo": dl.load_detector("street-yolo")}
    with pytest.raises(dl.InputError, match="places must contain at least one position"):
        MarkerMover(detectors, dl.street_scene(SCENE_SEED).image, BLUE_MARKER, {})


def test_empty_detectors_is_rejected():
    with pytest.raises(dl.InputError, match="detectors must contain at least one detector"):
        MarkerMover({}, dl.street_scene(SCENE_SEED).image, BLUE_MARKER, {"sky": SKY_POSITION})
