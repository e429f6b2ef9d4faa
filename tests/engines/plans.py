"""What the engines are asked. A setting has the name of its field in the KV query."""

import random
from dataclasses import dataclass

from models import MODELS

Settings = dict[str, int | str]


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]
    total_mib: int


CARDS = {
    "H100": Card("NVIDIA H100 80GB HBM3", (9, 0), 81559),
    "A100": Card("NVIDIA A100-SXM4-80GB", (8, 0), 81920),
    "B200": Card("NVIDIA B200", (10, 0), 183359),
    "L40S": Card("NVIDIA L40S", (8, 9), 46068),
}

PREDICTING = {
    "glm4-moe",
    "deepseek-v3",
    "deepseek-v3.2",
    "glm-shared-indexers",
    "qwen3.5",
    "qwen3.5-small",
    "qwen3-next",
}
LATENT = {"deepseek-v3", "deepseek-v3.2", "glm-shared-indexers", "kimi-linear"}
# These are built on sparse kernels that older cards lack.
SPARSE = {"deepseek-v3.2", "glm-shared-indexers", "deepseek-v4"}
DRAWN_FOR_EACH_MODEL = 6


def drawn(engine: str, model: str, draw: random.Random) -> tuple[str, Settings]:
    """A card, and each setting with some chance."""
    card = draw.choice(["H100", "B200"] if model in SPARSE else list(CARDS))
    settings: Settings = {"sequence_tokens": draw.choice([4096, 20000, 32768, 100000])}
    settings["free_mib"] = draw.randrange(12_000, 30_000)

    def sometimes(chance: float, name: str, *values: int | str) -> None:
        if draw.random() < chance:
            settings[name] = draw.choice(values)

    sometimes(0.5, "tensor_parallel", 2, 4, 8)
    sometimes(0.3, "k_type", "fp8")
    sometimes(0.15, "block_tokens", 16, 32, 128)
    sometimes(0.15, "batch_tokens", 1024, 4096, 16384)
    sometimes(0.15, "no_prefix_caching", 1)
    sometimes(0.1, "full_window", 1)
    sometimes(0.5 if model in PREDICTING else 0.2, "speculative_tokens", 1, 2, 3, 5)
    if "speculative_tokens" in settings and model in PREDICTING:
        sometimes(0.75, "draft", "mtp")
    if "tensor_parallel" in settings and model in LATENT:
        sometimes(0.4, "context_parallel", 2, settings["tensor_parallel"])
    if "speculative_tokens" not in settings and engine == "vllm":
        sometimes(0.2, "stages", 2, 3)
    return card, settings


def plans(engine: str) -> list[tuple[str, str, Settings]]:
    """Each model with the engine's defaults and with settings drawn at random, then what chance would miss."""
    listed: list[tuple[str, str, Settings]] = []
    usual: Settings = {"sequence_tokens": 32768, "free_mib": 30000}
    for model in MODELS:
        listed.append((model, "H100", usual))
        draw = random.Random(f"{engine} {model}")
        listed += [(model, *drawn(engine, model, draw)) for _ in range(DRAWN_FOR_EACH_MODEL)]
    chosen: list[tuple[str, str, Settings]] = [
        ("qwen3-moe", "H100", {"tensor_parallel": 8, "context_parallel": 2}),
        ("qwen3-next", "H100", {"tensor_parallel": 4, "context_parallel": 2}),
        ("llama", "H100", {"tensor_parallel": 4, "context_parallel": 2}),
        ("llama", "H100", {"speculative_tokens": 3, "draft": "llama-small"}),
        ("qwen3", "B200", {"speculative_tokens": 3, "draft": "qwen3", "tensor_parallel": 2}),
        ("qwen3.5", "H100", {"k_type": "nvfp4"}),
        ("llama", "H100", {"k_type": "nvfp4"}),
        ("llama", "H100", {"free_mib": 4000}),
        ("gemma4", "H100", {"free_mib": 2048}),
        ("qwen3.5", "H100", {"free_mib": 1200}),
        ("llama-fp8-cache", "H100", {"k_type": "bf16"}),
        ("deepseek-v3.2", "B200", {}),
        ("deepseek-v3.2", "H100", {"k_type": "fp8"}),
        ("deepseek-v3.2", "B200", {"k_type": "fp8"}),
        ("deepseek-v4", "H100", {"k_type": "fp8", "tensor_parallel": 4}),
        ("deepseek-v4", "B200", {"k_type": "fp8", "tensor_parallel": 4}),
    ]
    return listed + [(model, card, usual | settings) for model, card, settings in chosen]
