import json
import random

from jetson_kit.catalog.source import Source

REF = "nim/nvidia/cosmos-reason2-2b:1208-fp8-static-kv8"
SOURCE = Source("ngc", REF)
WEIGHTS = "model.safetensors"


def safetensors(header, data):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def weights(size=4_000_000, seed=0):
    header = {"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}
    return safetensors(header, random.Random(seed).randbytes(size))


FILES = {
    "config.json": b'{"model_type": "qwen3_vl"}',
    "extra/a note #1.txt": b"hello",
    "empty": b"",
    WEIGHTS: weights(),
}


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and not path.name.startswith(".jetson-cosmos")
    }


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
