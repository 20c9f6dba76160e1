import numpy as np
from bs4 import BeautifulSoup
from IPython.core.formatters import DisplayFormatter

import drise_lit as dl
from drise_lit.widgets import Picker


def test_picker_has_button_for_each_target_and_escapes_labels():
    targets = [dl.Target((96, 0, 192, 48), "<b>small"), dl.Target((0, 0, 384, 384), "all")]
    explanation = dl.Explanation.from_maps([np.eye(4)] * 2, dl.street_scene(82).image, targets)
    mime_bundle, _ = DisplayFormatter().format(Picker(explanation), include=["text/html"])
    page = BeautifulSoup(mime_bundle["text/html"], "html.parser")
    _, top_button = page.select("button")
    assert top_button["title"] == "<b>small"
    assert page.select("b") == []
    assert "left: 25.0%; top: 0.0%; width: 25.0%; height: 12.5%" in top_button["style"]
