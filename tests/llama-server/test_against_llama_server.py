"""The llama-server engine beside libllama's plans and the real server's peak. See ./run."""

import json
import os
import statistics
import subprocess
from pathlib import Path

import generate
import pytest
from draws import draw_model
from server import peak_bytes
from shapes import RUNNABLE, SHAPES

SEED = os.environ.get("SEED", "suite")
MODELS = int(os.environ.get("MODELS", "1"))


def membudget(model, *flags):
    command = ["membudget", "kv", model, "--engine", "llama-server", "--free", "1000TiB", *flags]
    return subprocess.run(command, text=True, check=True, stdout=subprocess.PIPE).stdout


def test_the_estimate_is_never_below_libllamas_plan_and_wastes_little(tmp_path):
    model, wastes, wrong = tmp_path / "model.gguf", {"dense": [], "experts": []}, []
    for name, number in ((name, number) for name in SHAPES for number in range(MODELS)):
        keys, plans = draw_model(model, name, f"{SEED} {number}", 4)
        for case, planned in plans.items():
            plan = json.loads(
                membudget(model, "--json", "--prompt-cache", "0", "--context-checkpoints", "0", *case.flags())
            )
            claims = {
                # libllama pads each tensor to the buffer's alignment.
                "weights": 0 <= planned.weights - plan["weights_bytes"] < 1 << 18,
                "cache": plan["needed_bytes"] == planned.cache,
                "compute": plan["activations_bytes"] >= planned.compute,
                "host": plan["host_bytes"] >= planned.host_weights + planned.host_compute,
            }
            wrong += [(claim, name, number, case, planned, plan) for claim, holds in claims.items() if not holds]
            total = planned.weights + planned.cache + planned.compute
            kind = "experts" if "expert_count" in keys else "dense"
            wastes[kind].append((plan["activations_bytes"] - planned.compute) / total)
    wastes["all"] = wastes["dense"] + wastes["experts"]
    for kind, shares in wastes.items():
        print(f"{kind}: {len(shares)} plans waste a median of {statistics.median(shares):.2%}")
    assert wrong == []
    assert statistics.median(wastes["all"]) <= 0.01


@pytest.fixture
def model(request, tmp_path):
    if request.param == "smollm2":
        return Path(os.environ["SMOLLM2"])
    generate.write_runnable(tmp_path / "model.gguf", *RUNNABLE[request.param])
    return tmp_path / "model.gguf"


def measured(model, flags, lengths, at_once=1, new_tokens=1):
    """Our figure as a multiple of the real server's peak, when it is started with our flags."""
    flags = ["--device", "cpu", *flags.split()]
    figure = json.loads(membudget(model, *flags, "--json"))["host_bytes"]
    # The kernel may drop mapped weights that lie idle, which would lower the peak.
    peak = peak_bytes([*membudget(model, *flags, "--flags").split(), "--no-mmap"], lengths, at_once, new_tokens)
    print(f"{' '.join(flags)}: {figure / 2**20:.0f} MiB planned, {peak / 2**20:.0f} at the peak")
    return figure / peak


@pytest.mark.parametrize(
    ("model", "flags", "lengths"),
    [
        ("smollm2", "--sequence-tokens 512 --batch-tokens 256 --prompt-cache 12M", [64] * 8 + [500, 64]),
        ("hybrid", "--sequence-tokens 256 --batch-tokens 128 --prompt-cache 40M --context-checkpoints 1", [70] * 6),
    ],
    indirect=["model"],
)
def test_the_figure_is_above_the_real_peak_and_near_it(model, flags, lengths):
    assert 1 <= measured(model, flags, lengths) <= 1.15


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("predicting", "--draft mtp --speculative-tokens 3"),
        ("predicting", "--speculative-tokens 4 --sequences 2 --kv-type q8_0"),
        ("windowed", "--draft {model} --speculative-tokens 8 --no-flash-attention"),
    ],
    indirect=["model"],
)
def test_the_flags_for_drafts_start_the_server_within_the_figure(model, flags):
    flags = (
        f"--sequence-tokens 512 --batch-tokens 64 --prompt-cache 0 --context-checkpoints 1 {flags.format(model=model)}"
    )
    assert measured(model, flags, [72] * 4, at_once=4, new_tokens=4) >= 1
