from drise_lit.datasets import Annotation
from drise_lit.diagnosis import try_edits
from tests.fakes import RegionDetector, create_white_image


def test_each_panel_outlines_only_its_own_erased_boxes():
    box = (10, 10, 30, 30)
    edits = {
        "one box": (1, 2, 3, 4),
        "two boxes": [(1, 2, 3, 4), (5, 6, 7, 8)],
        "image": create_white_image(),
    }
    result = try_edits(RegionDetector([box]), create_white_image(), Annotation(box, "cat"), edits)
    panels = result.panels()
    assert [len(panel.dashed) for panel in panels] == [0, 1, 2, 0]
    assert panels[2].dashed[1].tolist() == [5, 6, 7, 8]
