import pytest

# Two heads, of 4 x 2 and 8 x 4 cells, with one anchor each.
SMALL_CFG_TEXT = """
[net]
width=32
height=16
[convolutional]
batch_normalize=1
filters=8
size=4
stride=4
activation=leaky
[convolutional]
batch_normalize=1
filters=16
size=3
stride=2
pad=1
activation=leaky
[convolutional]
filters=7
size=1
activation=linear
[yolo]
mask=1
num=2
anchors=4,4, 12,8
classes=2
[route]
layers=0
[convolutional]
filters=7
size=1
activation=linear
[yolo]
mask=0
num=2
anchors=4,4, 12,8
classes=2
"""


@pytest.fixture
def small_cfg_path(tmp_path):
    cfg_path = tmp_path / "small.cfg"
    cfg_path.write_text(SMALL_CFG_TEXT)
    return cfg_path
