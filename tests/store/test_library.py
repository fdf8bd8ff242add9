import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_kit.catalog.source import Source
from jetson_kit.errors import HostError, InputError
from jetson_kit.store import library
from jetson_kit.store.safetensors import read_header
from tests.store.samples import FILES, SOURCE, WEIGHTS, safetensors, weights, write

SMALL = weights(100)
CONFIG = {"config.json": b"{}"}
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
INDEX = f"{WEIGHTS}.index.json"


def test_listing_and_removing(home, downloads):
    assert (library.stored(home), library.remove(home, SOURCE)) == ([], 0)
    folder, size = downloads.fetch(), sum(map(len, FILES.values()))
    copy = shutil.copytree(folder, home.models / "backup")
    assert library.stored(home) == [library.StoredModel(SOURCE, folder, size, partial=False)]
    assert library.remove(home, SOURCE) == size
    assert not folder.exists()
    assert library.verify(copy) == []


def test_each_source_has_a_folder_that_docker_can_mount(home):
    sources = [SOURCE, Source("hub", "a/m"), Source("hub", "b/m"), Source("hub", "a/m", ("*",))]
    folders = {library.folder_for(home, source) for source in [*sources, Source("hub", "../..")]}
    assert len(folders) == 5
    assert all(folder.parent == home.models and ":" not in folder.name for folder in folders)


def test_verify_finds_what_sizes_cannot(home, downloads):
    folder = downloads.fetch()
    (folder / WEIGHTS).write_bytes(weights(seed=1))
    assert library.find(home, SOURCE) == folder
    (folder / "empty").unlink()
    assert library.verify(folder) == ["empty is missing", f"{WEIGHTS} does not match its checksum"]


def test_verify_without_a_manifest_checks_structure(tmp_path):
    write(tmp_path, {**CONFIG, WEIGHTS: SMALL[:-3]})
    assert library.verify(tmp_path) == [f"{WEIGHTS} is cut off: 3 bytes are missing"]


def test_a_newer_manifest_is_left_alone(home, downloads):
    path = downloads.fetch() / ".jetson-cosmos.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "version": 2}))
    with pytest.raises(HostError, match="newer"):
        library.find(home, SOURCE)
    assert path.exists()


def test_the_library_loads_no_network_code():
    code = "import sys, jetson_kit.store.library; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"httpx", "requests", "ngcsdk", "huggingface_hub"} & set(loaded)


@pytest.mark.parametrize(
    "files",
    [
        {"config.json": b"\xef\xbb\xbf{\r\n}\r\n", WEIGHTS: SMALL, "onnx/config.json": POINTER},
        {**CONFIG, WEIGHTS: SMALL, "pytorch_model.bin": POINTER, f"._{WEIGHTS}": b"macOS"},
        {**CONFIG, "pytorch_model.bin": b"PK"},
        {"model-Q8_0.gguf": b"GGUF\3"},
        {**CONFIG, "a.safetensors": SMALL, INDEX: b'{"weight_map": {"w": "a.safetensors"}}'},
    ],
)
def test_usable_folders_pass(tmp_path, files):
    assert library.check_folder(write(tmp_path, files)) is None


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({WEIGHTS: SMALL}, "config.json is missing"),
        ({"config.json": b"{", WEIGHTS: SMALL}, "config.json is not a JSON object"),
        (CONFIG, "no weights"),
        ({**CONFIG, WEIGHTS: POINTER}, r"(?s)model.safetensors is a git-lfs pointer.*lfs pull"),
        ({**CONFIG, WEIGHTS: SMALL, "tokenizer.json": POINTER}, "tokenizer.json is a git-lfs"),
        ({**CONFIG, WEIGHTS: bytes(500)}, "does not start with a safetensors header"),
        ({**CONFIG, WEIGHTS: SMALL, INDEX: b'{"weight_map": {"w": "b"}}'}, "b is missing"),
        ({**CONFIG, WEIGHTS: SMALL, INDEX: b"[]"}, "not an index"),
        ({**CONFIG, "m-00001-of-00002.safetensors": SMALL}, "m-00002-of-00002.* is missing"),
        ({"inner/config.json": b"{}"}, "use --model .*inner"),
    ],
)
def test_unusable_folders_are_explained(tmp_path, files, words):
    with pytest.raises(InputError, match=words):
        library.check_folder(write(tmp_path, files))


def test_links_out_of_the_folder_matter_only_in_a_container(tmp_path):
    write(tmp_path, {"blob": SMALL, "snapshot/config.json": b"{}"})
    (tmp_path / "snapshot" / WEIGHTS).symlink_to("../blob")
    library.check_folder(tmp_path / "snapshot", mounted=False)
    with pytest.raises(InputError, match="cp -rL"):
        library.check_folder(tmp_path / "snapshot")


def test_a_header_gives_the_tensors_in_file_order(tmp_path):
    header = {
        "__metadata__": {"format": "pt"},
        "b": {"dtype": "F4", "shape": [4], "data_offsets": [12, 14]},
        "a": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]},
    }
    tensors = read_header(write(tmp_path, {"w": safetensors(header, bytes(14))}) / "w")
    assert [(t.name, t.shape, t.size) for t in tensors] == [("a", (2, 3), 12), ("b", (4,), 2)]


@given(st.integers(0, len(SMALL) + 20).filter(lambda size: size != len(SMALL)))
def test_weights_of_any_other_length_are_refused(tmp_path, size):
    with pytest.raises(InputError):
        read_header(write(tmp_path, {"w": (SMALL + bytes(20))[:size]}) / "w")


@pytest.mark.parametrize(
    "tensor",
    [None, {}, {"dtype": "F32", "shape": [4], "data_offsets": [0, 4]}]
    + [{"dtype": "U8", "shape": [2], "data_offsets": span} for span in ([2, 4], ["0", "2"], [4])],
)
def test_a_senseless_header_is_refused(tmp_path, tensor):
    with pytest.raises(InputError, match="damaged"):
        read_header(write(tmp_path, {"w": safetensors({"t": tensor}, bytes(4))}) / "w")
