import membudget
from common import MIB, RELEASE_1, differing_fields


def test_the_answer_has_the_headers_fields():
    assert differing_fields(membudget.ModelInfo, "mb_model_info") == {
        *("runs", "inventory", "layer_weights", "prediction_runs"),
        *("run_count", "layer_weights_count", "prediction_run_count"),
    }
    assert differing_fields(membudget.Inventory, "mb_inventory") == {"multimodal"}
    assert differing_fields(membudget.LayerWeights, "mb_layer_weights") == set()


def test_a_model_is_read_and_budgeted():
    model = membudget.read_model(RELEASE_1 / "config.json")
    assert (model.family, model.weights_bytes, model.warnings) == ("gemma3_text", None, ("weights_unknown",))
    assert [(run.kind, run.layers) for run in model.runs] == [("window", 5), ("full", 1)]
    query = {"free_bytes": MIB, "runs": model.runs, "sequence_tokens": 8192, "layout": "llama.cpp"}
    assert membudget.kv_budget(**query).shortfall_bytes == 12 * MIB
    assert membudget.kv_budget(**query, full_window=True, kv_unified=True).needed_bytes == 48 * MIB
