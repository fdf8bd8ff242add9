"""What planning knows about a model: from its own files where it has them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jetson_kit.catalog.schema import Generator, Kind, Shape
from jetson_kit.catalog.source import Source
from jetson_kit.errors import InputError

CONFIG = "config.json"
IMAGE_PROCESSOR = "preprocessor_config.json"
VIDEO_PROCESSOR = "video_preprocessor_config.json"
PROCESSOR = "processor_config.json"
CONFIG_FILES = (CONFIG, IMAGE_PROCESSOR, VIDEO_PROCESSOR, PROCESSOR)

Configs = Mapping[str, dict[str, Any]]

_KINDS: dict[str, Kind] = {"cosmos3_omni": "cosmos3", "cosmos3_edge": "cosmos3-edge"}
_PLAIN_ATTENTION = ("qwen3_vl", "cosmos3_omni", "idefics3", "smolvlm")
_PROJECTOR_PARAMETERS_PER_WIDTH_SQUARED = 110


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """Safe in a path and a URL."""
    shape: Shape
    weights_bytes: int
    folder: Path
    """Where it is, or will be after the download."""
    source: Source | None = None
    """None for a folder of the user's."""
    present: bool = False
    configs: Configs = field(default_factory=dict)
    """Its JSON files by name; empty before a download."""
    caution: str | None = None
    sized: bool = True
    """False while its shape and size are another model's, for want of a download."""
    gguf_files: tuple[str, ...] = ()
    """The language model, then the vision projector."""
    whole_bytes: int = 0
    """Both towers' weights, where the source has told them."""
    generator: Generator | None = None
    """Set when both towers are to be loaded, which `weights_bytes` then counts."""

    @property
    def thinks(self) -> bool:
        """Its chat template opens a think block unless told not to."""
        return self.shape.kind == "cosmos3-edge"

    @property
    def has_plain_attention(self) -> bool:
        """Whether every layer is known to keep every token, unlike a hybrid model's."""
        if CONFIG in self.configs:
            return self.configs[CONFIG].get("model_type") in _PLAIN_ATTENTION
        return self.sized and self.shape.kind != "cosmos3-edge"

    @property
    def identity(self) -> str:
        return self.source.ref if self.source else f"{self.folder} ({self.weights_bytes} bytes)"


def shape_of(config: dict[str, Any], origin: str) -> Shape:
    """Read a Transformers `config.json`."""
    try:
        return _shape(config)
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        missing = f"it has no {error}" if isinstance(error, KeyError) else "a size is not valid"
        raise InputError(
            f"The config.json of {origin} does not describe a language model: {missing}.",
            next_step="give --model a vision model in Transformers format",
        ) from error


def config_of_pipeline(transformer: dict[str, Any]) -> dict[str, Any]:
    """A folder that Diffusers saved describes Cosmos 3 in its transformer's config alone."""
    if "Cosmos3" not in str(transformer.get("_class_name")):
        return transformer
    is_edge = "edge" in str(transformer.get("backbone_type"))
    is_edge |= transformer.get("hidden_act") == "relu2"
    return {**transformer, "model_type": "cosmos3_edge" if is_edge else "cosmos3_omni"}


def loaded_bytes(config: dict[str, Any], shape: Shape, file_bytes: int) -> int:
    """Cosmos 3's files also hold the generator, which a reasoner's engine skips."""
    if shape.kind not in _KINDS.values():
        return file_bytes
    heads = {**config, **(config.get("text_config") or {})}["num_attention_heads"]
    attention = 2 * (heads + shape.kv_heads) * shape.head_dim
    mlp = (2 if shape.kind == "cosmos3-edge" else 3) * shape.mlp_size
    embeddings = (1 if shape.tied_embeddings else 2) * shape.vocabulary
    # A quantized checkpoint keeps its embeddings and its vision tower in 16 bits.
    layer_bytes = 1 if config.get("quantization_config") else 2
    text_bytes = (
        layer_bytes * shape.layers * (attention + mlp) + 2 * embeddings
    ) * shape.hidden_size
    projectors = _PROJECTOR_PARAMETERS_PER_WIDTH_SQUARED * shape.vision_width**2
    return min(file_bytes, int(text_bytes + 2 * (shape.vision_parameters + projectors)))


def _shape(config: dict[str, Any]) -> Shape:
    text = {**config, **(config.get("text_config") or config.get("llm_config") or {})}
    vision = config.get("vision_config") or {}
    hidden, heads = text["hidden_size"], text["num_attention_heads"]
    width = vision.get("embed_dim") or vision.get("hidden_size", 1024)
    depth = vision.get("depth") or vision.get("num_hidden_layers", 0)
    patch, tile = vision.get("patch_size", 16), vision.get("image_size", 512)
    tiled = config.get("model_type") in ("idefics3", "smolvlm")
    model_type = str(config.get("model_type"))
    merged = "spatial_merge_size" in vision or model_type.startswith(("qwen3_vl", "cosmos3"))
    kind = _KINDS.get(model_type, "standard")
    quantization = config.get("quantization_config") or {}
    return Shape(
        family="tiled" if tiled else "qwen3_vl" if merged else "unknown",
        kind=kind,
        layers=text["num_hidden_layers"],
        kv_heads=text.get("num_key_value_heads") or heads,
        head_dim=text.get("head_dim") or hidden // heads,
        hidden_size=hidden,
        mlp_size=text.get("intermediate_size") or 4 * hidden,
        vocabulary=text.get("vocab_size", 151_936),
        max_positions=text.get("max_position_embeddings", 262_144),
        vision_width=width,
        vision_parameters=depth * width * (4 * width + 2 * vision.get("intermediate_size", 0)),
        token_edge=patch * vision.get("spatial_merge_size", 2),
        temporal_patch=vision.get("temporal_patch_size", 1 if kind == "cosmos3-edge" else 2),
        tile_edge=tile if tiled else 512,
        tile_tokens=(tile // patch // config.get("scale_factor", 2)) ** 2 if tiled else 64,
        fp8_kv=bool(quantization.get("kv_cache_scheme")),
        tied_embeddings=bool(text.get("tie_word_embeddings")),
    )
