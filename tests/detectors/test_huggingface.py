import socket
import time

import pytest
import torch

import drise_lit as dl
from book._ext.needs import get_unavailable_reason
from drise_lit.cli import main
from drise_lit.detectors import check_detector
from drise_lit.saliency import Scorer
from tests.detectors.models import IMAGE, assert_same_detections, create_huggingface_model

transformers = pytest.importorskip("transformers", reason="needs the huggingface extra")

WINDOWED_BACKBONE_CONFIG = {
    "model_type": "lw_detr_vit",
    "num_hidden_layers": 1,
    "out_indices": [1],
    "window_block_indices": [0],
}


@torch.no_grad()
def detect_with_transformers(model, processor, image, threshold):
    """Return the clipped boxes, the labels and the scores of the processor's post-processing."""
    outputs = model(**processor(image, return_tensors="pt"))
    (result,) = processor.post_process_object_detection(outputs, threshold, [image.size[::-1]])
    boxes = result["boxes"].clamp(torch.zeros(4), torch.tensor(image.size * 2))
    labels = [model.config.id2label[class_index] for class_index in result["labels"].tolist()]
    return boxes, labels, result["scores"]


def save_model(directory, class_count=3):
    model, processor = create_huggingface_model("Detr", class_count)
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return model, processor


@pytest.mark.slow
def test_pretrained_detr_matches_transformers():
    model_name = "hf:facebook/detr-resnet-50"
    skip_reason = get_unavailable_reason([model_name])
    if skip_reason:
        pytest.skip(skip_reason)
    detector = dl.load_detector(model_name)
    image = dl.free_photo("coffee")

    detections = dl.detect(detector, image)

    assert {"cup", "spoon"} <= {detection.label for detection in detections}
    expected = detect_with_transformers(detector.network, detector.processor, image, 0.5)
    assert_same_detections(detections, *expected, box_tolerance_pixels=0.1, score_tolerance=1e-3)
    small_detector = dl.load_detector(detector.network, size=160)
    assert check_detector(small_detector, image) == []


@pytest.mark.parametrize("class_count", [1, 3, 200])
def test_softmax_model_from_directory_matches_transformers(tmp_path, class_count):
    model, processor = save_model(tmp_path, class_count)
    detections = dl.detect(f"hf:{tmp_path}", IMAGE, threshold=0.001)
    assert_same_detections(detections, *detect_with_transformers(model, processor, IMAGE, 0.001))


@pytest.mark.parametrize(
    "processor_options", [{}, {"size": {"height": 40, "width": 56}, "do_normalize": False}]
)
def test_sigmoid_model_matches_every_score_of_transformers(processor_options):
    model, processor = create_huggingface_model("ConditionalDetr", **processor_options)
    detector = dl.load_detector(model, processor=processor)
    proposals = Scorer(detector, IMAGE).whole
    scores = proposals.objectness[0, :, None] * proposals.class_probs[0]
    actual_scores, flat_indices = scores.flatten().sort(descending=True)
    actual_labels = [detector.class_names[index % 3] for index in flat_indices]

    expected_boxes, expected_labels, expected_scores = detect_with_transformers(
        model, processor, IMAGE, 0
    )
    torch.testing.assert_close(actual_scores, expected_scores, atol=1e-4, rtol=0)
    assert actual_labels == expected_labels
    top_box = dl.detect(detector, IMAGE, 0)[0].box
    assert top_box == pytest.approx(expected_boxes[0].tolist(), abs=0.01)


@pytest.mark.parametrize("processor_options", [{}, {"pad_size": {"height": 96, "width": 96}}])
def test_masked_pixels_are_black_before_normalisation(processor_options):
    model, processor = create_huggingface_model(**processor_options)
    recorded_inputs = []

    def record_inputs(module, arguments, keyword_arguments):
        recorded_inputs.append(keyword_arguments)

    model.register_forward_pre_hook(record_inputs, with_kwargs=True)
    scorer = Scorer(dl.load_detector(model, processor=processor), IMAGE)
    for mask_value in (1.0, 0.0):
        scorer.propose(scorer.masked(torch.full((1, 1, 1), mask_value)))

    black_image = IMAGE.point(lambda _: 0)
    for actual_inputs, image in zip(recorded_inputs, [IMAGE, black_image], strict=True):
        all_inputs = {"return_dict": True, **processor(image, return_tensors="pt")}
        expected_inputs = {key: all_inputs[key] for key in actual_inputs}
        torch.testing.assert_close(actual_inputs, expected_inputs)
    is_padded = "pad_size" in processor_options
    assert ("pixel_mask" in recorded_inputs[0]) == is_padded


def test_cli_accepts_model_directory_and_size(tmp_path):
    save_model(tmp_path)
    image_path = tmp_path / "photo.png"
    IMAGE.save(image_path)
    options = f"--model hf:{tmp_path} --size 60 --threshold 0 --method gradcam --out {tmp_path}/out"
    with pytest.raises(SystemExit, match="0"):
        main(["explain", str(image_path), *options.split()])
    settings = dl.Explanation.load(tmp_path / "out/photo.npz").settings
    assert settings["input_size"] == [60, 40]
    assert "model.input_projection" in settings["layers"]


def test_invalid_source_is_rejected(tmp_path):
    model, _ = create_huggingface_model()
    model.model.save_pretrained(tmp_path / "headless")
    for source, expected_message in [
        (model, "processor="),
        (f"hf:{tmp_path}", "Cannot load"),
        (f"hf:{tmp_path}/headless", "lacks weights"),
        (f"hf:{tmp_path}/absent", "neither a directory nor a valid repository"),
    ]:
        with pytest.raises(dl.InputError, match=expected_message):
            dl.load_detector(source)


@pytest.mark.parametrize("is_listening", [False, True], ids=["connection refused", "timeout"])
def test_unreachable_hub_is_reported_without_retries(monkeypatch, is_listening):
    from drise_lit.detectors.adapters import huggingface

    monkeypatch.setattr(huggingface, "DOWNLOAD_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as hub_socket:
        hub_socket.bind(("127.0.0.1", 0))
        if is_listening:
            hub_socket.listen()
        url = f"http://127.0.0.1:{hub_socket.getsockname()[1]}/config.json"
        monkeypatch.setattr(huggingface.hub, "hf_hub_url", lambda *_: url)
        start_seconds = time.monotonic()
        with pytest.raises(dl.UnavailableError, match="nobody/nothing is unavailable.*hf:FOLDER"):
            dl.load_detector("hf:nobody/nothing")
    assert time.monotonic() - start_seconds < 10


@pytest.mark.filterwarnings("ignore:Initializing zero-element")
@pytest.mark.parametrize(
    ("model_type", "config_options", "processor_name", "expected_size"),
    [
        ("rt_detr", {}, "RTDetrImageProcessor", (96, 96)),
        (
            "lw_detr",
            {"backbone_config": WINDOWED_BACKBONE_CONFIG, "projector_scale_factors": [1.0]},
            "DeformableDetrImageProcessor",
            (128, 128),
        ),
        ("rf_detr", {}, "RfDetrImageProcessor", (112, 112)),
    ],
)
def test_size_is_rounded_up_to_valid_multiple(
    model_type, config_options, processor_name, expected_size
):
    config = transformers.AutoConfig.for_model(
        model_type, decoder_layers=1, num_queries=9, **config_options
    )
    model = transformers.AutoModelForObjectDetection.from_config(config).eval()
    processor = getattr(transformers, processor_name)()
    detector = dl.load_detector(model, size=75, processor=processor)
    _, frame = detector.prepare(IMAGE)
    assert frame.input_size == expected_size
    assert dl.detect(detector, IMAGE, 0)


def test_model_with_quadrilateral_boxes_is_rejected():
    model, processor = create_huggingface_model()
    model.bbox_predictor.layers[-1] = torch.nn.Linear(32, 8)
    with pytest.raises(dl.InputError, match="8 numbers for a box"):
        dl.detect(dl.load_detector(model, processor=processor), IMAGE)


def test_forward_pass_error_names_input_size_and_cause():
    model, processor = create_huggingface_model()
    model.bbox_predictor = torch.nn.Linear(7, 4)
    with pytest.raises(dl.InputError, match="does not run at 72 x 48 px.*shapes"):
        dl.detect(dl.load_detector(model, processor=processor), IMAGE)


def test_model_with_text_prompts_is_rejected():
    with torch.device("meta"):
        model = transformers.Owlv2ForObjectDetection(transformers.Owlv2Config())
    with pytest.raises(dl.InputError, match="needs text prompts"):
        dl.load_detector(model)
