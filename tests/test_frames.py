import torch
from hypothesis import given
from hypothesis import strategies as st

from drise_lit.frames import Frame

SIZES = st.tuples(st.integers(1, 9000), st.integers(1, 9000))


def test_letterbox_pads_wide_image_vertically():
    frame = Frame.letterbox((640, 480), (416, 416))
    assert frame.window == (slice(52, 364), slice(0, 416))
    assert frame.to_input(torch.tensor([0, 0, 320, 480])).tolist() == [0, 52, 208, 364]


@given(SIZES, SIZES, st.sampled_from([Frame.letterbox, Frame.stretch]))
def test_window_lies_in_input_and_maps_to_whole_image(image_size, input_size, create_frame):
    frame = create_frame(image_size, input_size)
    rows, columns = frame.window
    assert 0 <= rows.start < rows.stop <= input_size[1]
    assert 0 <= columns.start < columns.stop <= input_size[0]
    window_box = torch.tensor([columns.start, rows.start, columns.stop, rows.stop])
    expected_box = torch.tensor([0.0, 0, *image_size])
    assert torch.allclose(frame.to_image(window_box), expected_box, atol=0.01)
