"""Hugging Face's object detectors: DETR and the models derived from it."""

import inspect
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import transformers
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.functional import normalize

from drise_lit.assets import DOWNLOAD_TIMEOUT_SECONDS
from drise_lit.boxes import Size
from drise_lit.detectors.adapters.base import Adapter, get_input_size
from drise_lit.detectors.adapters.options import parse_class_names, parse_size, round_up_size
from drise_lit.detectors.box_ops import convert_to_xyxy, scale_to_pixels
from drise_lit.detectors.proposing import from_scores
from drise_lit.detectors.protocol import Proposals
from drise_lit.errors import InputError, UnavailableError
from drise_lit.frames import Frame

# For each model family, the last layer that outputs a feature map. Later layers output tokens.
LAST_FEATURE_MAP_LAYERS = (
    "model.decoder_input_proj",
    "model.input_projection",
    "model.input_proj",
    "model.backbone.projector",
    "vit.embeddings.patch_embeddings.projection",
)


class HuggingFaceDetector(Adapter):
    """An adapter for Hugging Face's object detectors.

    Args:
        model: A model of `AutoModelForObjectDetection`, or an object-detection pipeline.
        size: The longer side of the input, or a width and a height that it must fit within.
            A model that stretches images stretches them to this size. It is rounded up to a size
            that the model accepts.
        processor: The image processor. By default the one that is stored with the model.
        class_names: Replaces the names in the model's configuration.
        name: The name in reports. By default that of the model's repository or directory.

    Raises:
        InputError: If the model needs text prompts or a processor, or an option is invalid.
    """

    network: Any
    supports_compilation = True
    wraps_model_errors = True

    def __init__(
        self,
        model: Any,
        size: int | Size | None = None,
        processor: Any = None,
        class_names: Sequence[str] | None = None,
        name: str | None = None,
    ) -> None:
        if hasattr(model, "image_processor"):  # a pipeline
            processor = processor or model.image_processor
            model = model.model
        if "input_ids" in inspect.signature(model.forward).parameters:
            raise InputError(
                f"{type(model).__name__} needs text prompts. Wrap it in a function that supplies "
                "them, and pass that to load_detector with the prompts as class_names=."
            )
        labels = model.config.id2label if class_names is None else class_names
        super().__init__(model, parse_class_names(labels), name or _get_default_name(model))
        if len(self.class_names) != model.config.num_labels:
            raise InputError(
                f"class_names must name the {model.config.num_labels} classes of {self.name}; "
                f"got {len(self.class_names)} names."
            )
        if processor is None and not model.name_or_path:
            raise InputError(
                f"{self.name} was not loaded from a directory or the Hub: pass its processor=."
            )
        self.processor = processor or _load_pretrained("AutoImageProcessor", model.name_or_path)
        self.size_multiple = _get_size_multiple(model.config)
        self.size = None if size is None else round_up_size(parse_size(size), self.size_multiple)
        self.graph_key = (self.size, repr(self.processor))
        layers = dict(model.named_modules())
        self.default_layer = next((key for key in LAST_FEATURE_MAP_LAYERS if key in layers), None)

    @classmethod
    def load(cls, source: str, **options: Any) -> HuggingFaceDetector:
        """Load a pretrained model.

        Args:
            source: A local directory, or the name of a repository on the Hub.
            options: The other arguments of the constructor.

        Returns:
            The detector, in float32.

        Raises:
            InputError: If `source` is not a complete object detector.
            UnavailableError: If the model is not cached and cannot be downloaded.
        """
        model, loading_info = _load_pretrained(
            "AutoModelForObjectDetection", source, output_loading_info=True
        )
        missing_keys = loading_info["missing_keys"]
        if missing_keys:  # these weights would stay random
            raise InputError(
                f"{source} lacks weights that a detector needs, such as {min(missing_keys)}."
            )
        return cls(model.float(), **options)

    def prepare(self, image: Image.Image) -> tuple[Tensor, Frame]:
        """Resize with the processor. Normalisation follows masking, so masked pixels are black."""
        if self.size is None:
            pixels = self._resize_image(image)
        elif self.processor.size.get("height"):  # this processor stretches images
            pixels = self._resize_image(image, width=self.size[0], height=self.size[1])
        else:
            pixels = self._resize_image(image, max_width=self.size[0], max_height=self.size[1])
        width, height = round_up_size(get_input_size(pixels), self.size_multiple)
        if get_input_size(pixels) != (width, height):
            pixels = self._resize_image(image, width=width, height=height)
        return pixels[0] / 255, Frame.stretch(image.size, (width, height))

    def _resize_image(self, image: Image.Image, **size: int) -> Tensor:
        """Return (1, 3, height, width) in 0..255, at `size` or else at the processor's own size."""
        options: dict[str, Any] = {"do_normalize": False, "do_rescale": False, "do_pad": False}
        if size:
            options.update(size=size, do_resize=True)
        return self.processor(image, return_tensors="pt", **options)["pixel_values"]

    def padded(self, size: Size) -> Size:
        """Return the size after the processor's padding, as `Traits.padded` specifies."""
        if not getattr(self.processor, "do_pad", False) or not self.processor.pad_size:
            return size
        return self.size or (self.processor.pad_size["width"], self.processor.pad_size["height"])

    def run_network(self, batch: Tensor) -> Sequence[Tensor]:
        """Return the class logits, and the boxes as centre and size in fractions of the input."""
        outputs = self.network(**self._preprocess(batch), return_dict=True)
        if "pred_boxes" not in outputs:
            raise InputError(f"{self.name} is not an object detector: it returns no pred_boxes.")
        if outputs.pred_boxes.shape[2:] != (4,):
            raise InputError(
                f"{self.name} returns {outputs.pred_boxes.shape[-1]} numbers for a box; expected "
                "the 4 of an axis-aligned box. Wrap it in a function that returns bounding boxes."
            )
        return outputs.logits, outputs.pred_boxes

    def _preprocess(self, batch: Tensor) -> dict[str, Tensor]:
        """Rescale, normalise and pad as the processor would, and return the model's arguments."""
        processor = self.processor
        width, height = get_input_size(batch)
        scale = 255 * processor.rescale_factor if processor.do_rescale else 255
        batch = batch * scale
        if processor.do_normalize:
            batch = normalize(batch, processor.image_mean, processor.image_std)
        padded_width, padded_height = self.padded((width, height))
        padding = (0, padded_width - width, 0, padded_height - height)
        inputs = {"pixel_values": F.pad(batch, padding)}
        if any(padding) and "pixel_mask" in processor.model_input_names:
            inputs["pixel_mask"] = F.pad(batch.new_ones(len(batch), height, width), padding).long()
        return inputs

    def decode_proposals(self, outputs: Sequence[Tensor], batch: Tensor) -> Proposals:
        """Return a proposal for each query."""
        logits, fractional_boxes = (output.float() for output in outputs)
        class_count = len(self.class_names)
        # A softmax head has one more output than there are classes: the last means "no object".
        has_softmax_head = logits.shape[2] > class_count
        scores = logits.softmax(dim=2) if has_softmax_head else logits.sigmoid()
        boxes = convert_to_xyxy(fractional_boxes, "cxcywh")
        boxes = scale_to_pixels(boxes, self.padded(get_input_size(batch)))
        return from_scores(boxes, scores[..., :class_count])

    def decode_logits(self, outputs: Sequence[Tensor], batch: Tensor) -> Tensor:
        """Return the logits without that of "no object"."""
        logits, _ = outputs
        return logits.float()[..., : len(self.class_names)]


def _get_default_name(model: Any) -> str:
    """Return the name of the repository or directory. A full path would appear in reports."""
    source = model.name_or_path
    if source and Path(source).is_dir():
        source = Path(source).resolve().name
    return source or type(model).__name__


def _get_size_multiple(config: object) -> int:
    """Return what the input's sides must be a multiple of, to align pyramid levels or windows."""
    backbone = getattr(config, "backbone_config", None)
    for attribute in ("num_windows_side", "num_windows"):
        window_count = getattr(backbone, attribute, None)
        if window_count:
            return window_count * getattr(backbone, "patch_size", 1)
    return max(getattr(config, "feat_strides", None) or [1])


def _load_pretrained(auto_class_name: str, source: str, **options: Any) -> Any:
    """Call `from_pretrained`, with a short timeout for the Hub and with one-line errors."""
    directory = Path(source).expanduser()
    is_local = directory.is_dir()
    hub_error = None if is_local else _probe_hub(source)
    if os.environ.get("TQDM_DISABLE"):  # in a notebook, its progress bars ignore this variable
        transformers.logging.disable_progress_bar()
    previous_verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # `load` checks for missing weights itself
    try:
        return getattr(transformers, auto_class_name).from_pretrained(
            directory if is_local else source,
            local_files_only=is_local or hub_error is not None,
            trust_remote_code=False,
            **options,
        )
    except ImportError:
        raise
    except Exception as error:  # the client, safetensors and each model raise different types
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        if is_local or (hub_error is None and isinstance(error, ValueError)):
            raise InputError(f"Cannot load {source} with {auto_class_name} ({reason}).") from error
        raise UnavailableError(
            f"{source} is unavailable ({hub_error or reason}). Download it from "
            f"{hub.constants.ENDPOINT}/{source} to a directory, and give hf:FOLDER"
        ) from error
    finally:
        transformers.logging.set_verbosity(previous_verbosity)


def _probe_hub(repository: str) -> str | None:
    """Make one request, and return why it failed, if so. The client would retry for minutes."""
    try:
        config_url = hub.hf_hub_url(repository, "config.json")
        hub.get_hf_file_metadata(config_url, timeout=DOWNLOAD_TIMEOUT_SECONDS)
    except hub.errors.HFValidationError:
        raise InputError(
            f"{repository!r} is neither a directory nor a valid repository name."
        ) from None
    except Exception as error:  # the type depends on the HTTP library of the client's version
        return f"the Hub's client reports {type(error).__name__}"
    return None
