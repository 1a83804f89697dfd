"""`hf://` addresses, and which of a repository's files are taken."""

import pytest

from trainops.config.hub_address import HubAddress
from trainops.config.schema import Mistake
from trainops.data.hub_files import choose

# Each has the files that are taken, and then those that are left.
REPOSITORIES = {
    "every framework": (
        "config.json model.safetensors vocab.txt spiece.model",
        ".gitattributes pytorch_model.bin tf_model.h5 flax_model.msgpack rust_model.ot 64.tflite "
        "onnx/model.onnx onnx/model.onnx_data openvino/openvino_model.bin "
        "coreml/a.mlpackage/Data/weights/weight.bin",
    ),
    "no safetensors": ("pytorch_model.bin training_args.bin", "tf_model.h5"),
    "shards and originals": (
        "model-00001-of-00002.safetensors model.safetensors.index.json",
        "pytorch_model-00001-of-00002.bin pytorch_model.bin.index.json consolidated.safetensors "
        "original/consolidated.00.pth original/params.json",
    ),
    "more heads": ("model.safetensors sparse_linear.pt 2_Dense/pytorch_model.bin", "model.pt"),
    "variants": (
        "unet/diffusion_pytorch_model.safetensors vae/diffusion_pytorch_model.fp16.safetensors",
        "unet/diffusion_pytorch_model.fp16.safetensors unet/diffusion_pytorch_model.bin",
    ),
    "pushed by Trainer": (
        "adapter_model.safetensors",
        "adapter_model.bin optimizer.pt runs/a/events.out checkpoint-5/adapter_model.safetensors",
    ),
    "only checkpoints": ("checkpoint-5/model.safetensors README.md", ""),
    "only ONNX": ("onnx/model.onnx config.json", "model.gguf"),
}


@pytest.mark.parametrize(("taken", "left"), REPOSITORIES.values(), ids=REPOSITORIES)
def test_the_weights_are_taken_once(taken, left):
    names = [*taken.split(), *left.split()]
    assert choose(HubAddress("a/b"), names, "pytorch") == sorted(taken.split())


def test_a_framework_or_a_pattern_chooses_others():
    names = ["config.json", "model.safetensors", "onnx/model.onnx", "tf_model.h5"]
    assert choose(HubAddress("a/b"), names, "tensorflow") == ["config.json", "tf_model.h5"]
    address = HubAddress.parse("hf://a/b?files=onnx/,*.json")
    assert choose(address, names, "pytorch") == ["config.json", "onnx/model.onnx"]
    assert choose(HubAddress("a/b", "dataset"), names, "pytorch") == names


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("HF://models/Org/a.b-c/", "hf://Org/a.b-c"),
        ("hf://gpt2@main", "hf://gpt2"),
        ("hf://datasets/a/b@refs/pr/3?files=y, x", "hf://datasets/a/b@refs/pr/3?files=x,y"),
    ],
)
def test_an_address_has_one_spelling(text, plain):
    assert str(HubAddress.parse(text)) == plain


@pytest.mark.parametrize("rest", ["", "a/b/c", "../b", "a--b/c", "a/b@", "a/b@../x", "a/b?x=1"])
def test_a_bad_address_is_refused(rest):
    with pytest.raises(Mistake, match="is not the address"):
        HubAddress.parse(f"hf://{rest}")
