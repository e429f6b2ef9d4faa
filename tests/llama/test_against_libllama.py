"""The llama.cpp layout and the weights' size, equal to the byte with what llama.cpp does. See ./run."""

import json
import os
import random
import subprocess
from pathlib import Path

import gguf
import models
import pytest
from geometries import GEOMETRIES

SMOLLM2 = Path(os.environ["SMOLLM2"])
TYPES = ["f16", "bf16", "f32", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"]


def output(*command, stdin=""):
    return subprocess.run(list(map(str, command)), input=stdin, text=True, check=True, stdout=subprocess.PIPE).stdout


def budget(model, *flags):
    return json.loads(output("membudget", "kv", model, "--json", "--free", "1000TiB", "--layout", "llama.cpp", *flags))


def settings(seed, count, longest, one_type=False):
    draw = random.Random(seed)
    for _ in range(count):
        flash = draw.random() < 0.7
        k_type = draw.choice(TYPES if flash or not one_type else TYPES[:3])
        v_type = k_type if one_type else draw.choice(TYPES if flash else TYPES[:3])
        tokens = draw.choice([draw.randint(16, 600), draw.randint(600, longest), 256 * draw.randint(1, 8)])
        sequences, ubatch = draw.choice([1, 1, 2, 3, 8]), draw.choice([64, 100, 512, 2048])
        yield tokens, sequences, ubatch, k_type, v_type, draw.random() < 0.4, draw.random() < 0.25, flash


def needed_bytes(model, tokens, sequences, ubatch, k_type, v_type, unified, full_window, flash):
    flags = ["--sequence-tokens", tokens, "--sequences", sequences, "--batch-tokens", ubatch]
    flags += ["--k-type", k_type, "--v-type", v_type]
    flags += ["--kv-unified"] * unified + ["--full-window"] * full_window + ["--no-flash-attention"] * (not flash)
    return budget(model, *flags)["needed_bytes"]


def planned(model, cases):
    lines = (" ".join(str(int(word) if isinstance(word, bool) else word) for word in case) for case in cases)
    return dict(zip(cases, map(int, output("plan", model, stdin="\n".join(lines)).split()), strict=True))


@pytest.mark.parametrize("name", GEOMETRIES)
def test_the_cache_of_each_family(name, tmp_path):
    model = tmp_path / "model.gguf"
    models.metadata_only(model, name.split("/")[0], GEOMETRIES[name])
    cases = list(settings(name, 15, 40_000, one_type=name in ("deepseek2", "deepseek2/nextn")))
    assert {case: needed_bytes(model, *case) for case in cases} == planned(model, cases)
    assert budget(model)["warnings"] == ["weights_unknown"]


def test_the_cache_of_a_real_model_from_its_gguf_and_its_folder():
    cases = list(settings("smollm2", 10, 3000))
    allocated = planned(SMOLLM2, cases)
    for model in (SMOLLM2, models.smollm2_folder()):
        assert {case: needed_bytes(model, *case) for case in cases} == allocated


def test_the_weights_of_a_real_model_in_every_form(tmp_path):
    assert budget(models.smollm2_folder())["weights_bytes"] == 2 * 134_515_008
    quantised = tmp_path / "q4.gguf"
    output("llama-quantize", SMOLLM2, quantised, "Q4_K_M")
    output("llama-gguf-split", "--split-max-tensors", 100, quantised, tmp_path / "part")
    for model, whole in [
        (SMOLLM2, SMOLLM2),
        (quantised, quantised),
        (tmp_path / "part-00002-of-00003.gguf", quantised),
    ]:
        assert budget(model)["weights_bytes"] == sum(tensor.n_bytes for tensor in gguf.GGUFReader(whole).tensors)


def test_the_example_generates_text():
    text = output("fit", SMOLLM2, "The capital of France is")
    assert text.startswith("context: 8192 tokens\nThe capital of France is Paris")
