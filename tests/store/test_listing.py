import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_kit.catalog.source import Source
from jetson_kit.errors import DownloadError
from jetson_kit.store.listing import choose
from jetson_kit.store.manifest import FileEntry, stays_inside


def chosen(paths, kind="hub", files=()):
    return {f.path for f in choose(Source(kind, "a/b", files), [FileEntry(p, 1) for p in paths])}


def test_duplicate_weights_are_skipped_and_sole_weights_are_not():
    needed = {"config.json", "model.safetensors", "vae/decoder.pth"}
    others = {"pytorch_model.bin", "q4.gguf", "original/all.pth", "onnx/config.json"}
    assert chosen(needed | others) == needed
    assert chosen({"config.json", "pytorch_model.bin"}) == {"config.json", "pytorch_model.bin"}


def test_the_sources_patterns_decide_alone():
    offered = {"model.safetensors", "m-Q8_0.gguf", "mmproj-Q8_0.gguf", "m-F16.gguf"}
    assert chosen(offered, files=("*Q8_0.gguf",)) == {"m-Q8_0.gguf", "mmproj-Q8_0.gguf"}
    for files in [("*.onnx",), ("m-F16.gguf", "typo.gguf")]:
        with pytest.raises(DownloadError, match=f"has no file .*{files[-1][1:]}"):
            chosen(offered, files=files)


@pytest.mark.parametrize(
    "paths",
    [["../a"], ["/a"], ["a/../../b"], [""], ["a\0"], [".jetson-cosmos.json"], ["a", "a/b"]],
)
def test_unsafe_paths_are_refused(paths):
    with pytest.raises(DownloadError, match="cannot be stored safely"):
        chosen(paths, "ngc")


@given(st.lists(st.sampled_from(["..", ".", "/", "a", "\\", " "]), max_size=8).map("".join))
def test_an_accepted_path_is_below_the_folder(path):
    if stays_inside(path):
        assert os.path.normpath(os.path.join("/models/x", path)) == f"/models/x/{path}"
