//! libllama's own plans for random models. `tests/llama-server/run record` wrote them.

use membudget::{Draft, ElementType, Engine, KvPlan, KvQuery, ModelInfo, Warning, kv_budget, read_model};
use serde_json::Value;

use crate::support::Folder;
use crate::support::gguf::{Gguf, array, string};

/// Tokens, sequences, ubatch, the two types, unified, full window, flash attention, and MTP's tokens.
type Settings = (u64, u64, u32, String, String, bool, bool, bool, u32);

/// A value's type in a GGUF, and its bytes.
fn encoded(value: &Value) -> (u32, Vec<u8>) {
    match value {
        Value::Bool(flag) => (7, vec![u8::from(*flag)]),
        Value::Array(items) => {
            let bytes: Vec<_> = items.iter().flat_map(|item| encoded(item).1).collect();
            (9, array(encoded(&items[0]).0, items.len(), &bytes))
        }
        _ if value.is_f64() => (6, (value.as_f64().unwrap() as f32).to_le_bytes().into()),
        _ => (4, (value.as_u64().unwrap() as u32).to_le_bytes().into()),
    }
}

fn model(row: &Value) -> ModelInfo {
    let architecture = row["architecture"].as_str().unwrap();
    let mut gguf = Gguf::default().raw("general.architecture", 8, &string(architecture));
    for (key, value) in row["keys"].as_object().unwrap() {
        let (kind, bytes) = encoded(value);
        gguf = gguf.raw(&format!("{architecture}.{key}"), kind, &bytes);
    }
    read_model(Folder::new().write("model.gguf", gguf.whole())).unwrap()
}

fn plan(model: &ModelInfo, settings: &Settings) -> KvPlan {
    let element = |name: &str| *ElementType::ALL.iter().find(|element| element.name() == name).unwrap();
    let (tokens, sequences, ubatch, k_type, v_type, unified, full_window, flash, mtp_tokens) =
        settings.clone();
    let mut query = KvQuery::default().model(model);
    (query.engine, query.free_bytes) = (Some(Engine::LlamaServer), 1 << 50);
    (query.sequence_tokens, query.sequences, query.batch_tokens) = (tokens, sequences, ubatch);
    (query.k_type, query.v_type) = (element(&k_type), element(&v_type));
    (query.kv_unified, query.full_window, query.no_flash_attention) = (unified, full_window, !flash);
    if mtp_tokens != 0 {
        (query.draft, query.speculative_tokens) = (Some(Draft::Mtp), mtp_tokens);
        query.draft_runs = &model.prediction_runs;
    }
    kv_budget(&query).unwrap()
}

#[test]
fn the_cache_is_exact_and_the_compute_estimate_is_never_below_and_wastes_little() {
    let mut wastes = Vec::new();
    for line in include_str!("planned.jsonl").lines() {
        let row: Value = serde_json::from_str(line).unwrap();
        let model = model(&row);
        let plans: Vec<(Settings, u64, u64, u64)> = serde_json::from_value(row["plans"].clone()).unwrap();
        for (settings, weights, cache, compute) in plans {
            let (plan, case) = (plan(&model, &settings), (&model.family, &settings));
            assert_eq!(plan.needed_bytes, Some(cache), "{case:?}");
            assert!(plan.activations_bytes >= compute, "{case:?}: {} < {compute}", plan.activations_bytes);
            assert!(!plan.warnings.contains(Warning::ActivationsUncounted), "{case:?}");
            wastes.push((plan.activations_bytes - compute) as f64 / (weights + cache + compute) as f64);
        }
    }
    wastes.sort_by(f64::total_cmp);
    assert!(wastes.len() > 250);
    assert!(wastes[wastes.len() / 2] <= 0.01, "{}", wastes[wastes.len() / 2]);
}
