import drise_lit as dl
from drise_lit.detectors import Detection
from drise_lit.diagnosis import effect_of_edit, points_at
from tests.fakes import RegionDetector, create_white_image


def test_effect_of_edit_classifies_each_change():
    before = [Detection((x, 0, x + 10, 10), "cat", 1) for x in (0, 20, 40, 60)]
    after = [
        before[0],
        Detection((20, 0, 27, 10), "cat", 1),
        before[2]._replace(label="dog"),
        Detection((80, 0, 90, 10), "cat", 1),
    ]
    actual = [(change, detection.box[0]) for change, detection in effect_of_edit(before, after)]
    assert actual == [("changed box", 20), ("changed label", 40), ("new", 80), ("lost", 60)]


def test_points_at_requires_nearby_peak_and_evidence():
    box = (10, 10, 30, 30)
    detector = RegionDetector([box], regions=[(48, 48, 52, 52)])
    targets = [dl.Target(box, label) for label in ("cat", "cat", "dog")]
    result = dl.explain(detector, create_white_image(), targets)
    actual = points_at(result, [(50, 50), (20, 20), (0, 0)], radius=4)
    assert actual.tolist() == [True, False, False]
