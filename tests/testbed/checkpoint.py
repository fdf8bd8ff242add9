"""A checkpoint with the configs and size of Cosmos Reason2's, whose weights take no disk."""

import json
import math
import struct
from pathlib import Path

_SHAPES = {
    # layers, heads, hidden, MLP; the vision tower's depth, width, MLP; bytes of weights
    "2b": (28, 16, 2048, 6144, 24, 1024, 4096, 3_240_000_000),
    "8b": (36, 32, 4096, 12288, 27, 1152, 4304, 10_000_000_000),
}
_VOCABULARY = 151936
_FP8 = {"num_bits": 8, "type": "float", "strategy": "tensor", "dynamic": False, "symmetric": True}
_PATCHES = {
    "patch_size": 16,
    "temporal_patch_size": 2,
    "merge_size": 2,
    "image_mean": [0.5] * 3,
    "image_std": [0.5] * 3,
    "processor_class": "Qwen3VLProcessor",
}


def fake_checkpoint(folder, shape="2b", weight_bytes=None):
    """Write the checkpoint and return its folder. `weight_bytes` sets the safetensors' size."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    *dimensions, usual_bytes = _SHAPES[shape]
    files = {
        "config.json": _config(*dimensions, tied=shape == "2b"),
        "preprocessor_config.json": {
            "size": {"shortest_edge": 65536, "longest_edge": 16777216},
            "image_processor_type": "Qwen2VLImageProcessorFast",
            **_PATCHES,
        },
        "video_preprocessor_config.json": {
            "size": {"shortest_edge": 4096, "longest_edge": 25165824},
            "video_processor_type": "Qwen3VLVideoProcessor",
            **_PATCHES,
        },
        "generation_config.json": {"do_sample": True, "eos_token_id": [151645, 151643]},
        "tokenizer_config.json": {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>"},
        "tokenizer.json": {"version": "1.0", "model": {"type": "BPE", "vocab": {}, "merges": []}},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2))
    _write_sparse_safetensors(folder / "model.safetensors", weight_bytes or usual_bytes)
    return folder


def _config(layers, heads, hidden, mlp, depth, width, vision_mlp, tied):
    return {
        "architectures": ["Qwen3VLForConditionalGeneration"],
        "model_type": "qwen3_vl",
        "dtype": "bfloat16",
        "tie_word_embeddings": tied,
        "image_token_id": 151655,
        "video_token_id": 151656,
        "vision_start_token_id": 151652,
        "vision_end_token_id": 151653,
        "text_config": {
            "model_type": "qwen3_vl_text",
            "dtype": "bfloat16",
            "num_hidden_layers": layers,
            "num_attention_heads": heads,
            "num_key_value_heads": 8,
            "head_dim": 128,
            "hidden_size": hidden,
            "intermediate_size": mlp,
            "vocab_size": _VOCABULARY,
            "max_position_embeddings": 262144,
            "tie_word_embeddings": tied,
        },
        "vision_config": {
            "model_type": "qwen3_vl",
            "depth": depth,
            "hidden_size": width,
            "intermediate_size": vision_mlp,
            "num_heads": 16,
            "out_hidden_size": hidden,
            "patch_size": 16,
            "spatial_merge_size": 2,
            "temporal_patch_size": 2,
        },
        "quantization_config": {
            "quant_method": "compressed-tensors",
            "format": "float-quantized",
            "config_groups": {"group_0": {"targets": ["Linear"], "weights": _FP8}},
            "ignore": ["lm_head", "re:model.visual.*"],
            "kv_cache_scheme": _FP8,
        },
    }


def _write_sparse_safetensors(path, size, header_bytes=504):
    data_bytes = size - 8 - header_bytes
    first = math.ceil(data_bytes / 2)
    spans = {"model.layers.0.weight": (0, first), "model.layers.1.weight": (first, data_bytes)}
    header = {
        name: {"dtype": "F8_E4M3", "shape": [end - start], "data_offsets": [start, end]}
        for name, (start, end) in spans.items()
    }
    text = json.dumps({"__metadata__": {"format": "pt"}, **header}).ljust(header_bytes)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", header_bytes) + text.encode())
        file.truncate(size)
