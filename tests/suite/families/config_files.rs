//! Families and traps in config.json.

use membudget::{ElementType, Error, ErrorKind, KvQuery, ModelInfo, Warning, kv_budget, read_model};
use serde_json::{Value, json};

use crate::support::{Folder, assert_fails, bytes_per_token, letters};

fn read(text: impl AsRef<[u8]>) -> Result<ModelInfo, Error> {
    read_model(Folder::new().write("config.json", text))
}

/// Six layers of 32 heads in 4096, with `more` on top.
pub fn config(family: &str, more: Value) -> String {
    let mut config =
        json!({"model_type": family, "num_hidden_layers": 6, "hidden_size": 4096, "num_attention_heads": 32});
    config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    serde_json::to_string_pretty(&config).unwrap()
}

/// The layers' letters, the first window, and K and V elements a token over all layers.
#[track_caller]
fn assert_reads(family: &str, more: Value, layers: &str, window: u32, elements: u64) -> ModelInfo {
    let model = read(config(family, more)).unwrap();
    let found = model.runs.iter().map(|run| run.window_tokens).find(|size| *size != 0).unwrap_or(0);
    assert_eq!(
        (letters(&model.runs).as_str(), found, bytes_per_token(&model.runs) / 2),
        (layers, window, elements),
        "{family}"
    );
    assert!(!model.warnings.contains(Warning::UnlistedFamily));
    model
}

#[test]
fn heads_and_their_sizes_follow_each_familys_keys() {
    assert_reads("llama", json!({}), "FFFFFF", 0, 6 * 32 * 256);
    assert_reads("llama", json!({"num_key_value_heads": null, "head_dim": null}), "FFFFFF", 0, 6 * 32 * 256);
    assert_reads("qwen3", json!({"num_key_value_heads": 8, "hidden_size": 1024}), "FFFFFF", 0, 6 * 8 * 256);
    assert_reads("minimax_m2", json!({"attn_type_list": [1, 1, 1, 1, 1, 1]}), "FFFFFF", 0, 6 * 8 * 256);
    assert_reads("falcon", json!({"num_kv_heads": 32}), "FFFFFF", 0, 6 * 256);
    assert_reads("falcon", json!({"multi_query": false}), "FFFFFF", 0, 6 * 32 * 256);
    assert_reads(
        "falcon",
        json!({"new_decoder_architecture": true, "multi_query": true, "num_kv_heads": 8}),
        "FFFFFF",
        0,
        6 * 8 * 256,
    );
    assert_reads("RefinedWeb", json!({"n_head_kv": 8}), "FFFFFF", 0, 6 * 8 * 256);
    let gpt2 =
        read(r#"{"model_type": "gpt2", "n_layer": 12, "n_head": 12, "n_embd": 768, "n_positions": 1024}"#)
            .unwrap();
    assert_eq!((bytes_per_token(&gpt2.runs), gpt2.context_tokens), (36_864, Some(1024)));
}

#[test]
fn windows_apply_only_where_the_family_uses_them() {
    let (gqa, mha) = (6 * 8 * 256, 6 * 32 * 256);
    assert!(assert_reads("mistral", json!({}), "WWWWWW", 4096, gqa).runs[0].full_in_llama_cpp);
    assert_reads("ministral", json!({}), "WWWWWW", 4096, gqa);
    assert_reads("mistral", json!({"sliding_window": null}), "FFFFFF", 0, gqa);
    assert_reads("mixtral", json!({}), "FFFFFF", 0, gqa);
    assert_reads("phi3", json!({"sliding_window": 2047}), "WWWWWW", 2047, mha);
    assert_reads("llama", json!({"sliding_window": 64}), "FFFFFF", 0, mha);
    assert_reads(
        "qwen2",
        json!({"sliding_window": 64, "max_window_layers": 2, "use_sliding_window": false}),
        "FFFFFF",
        0,
        mha,
    );
    assert_reads(
        "qwen2",
        json!({"sliding_window": 64, "max_window_layers": 2, "use_sliding_window": true}),
        "FFWWWW",
        64,
        mha,
    );
    assert_reads(
        "qwen2_moe",
        json!({"max_window_layers": 4, "use_sliding_window": true}),
        "WFWFFF",
        4096,
        mha,
    );
    assert_reads("qwen3_moe", json!({"sliding_window": 64}), "FFFFFF", 0, 6 * 4 * 256);
}

#[test]
fn patterns_are_implied_by_the_model_type() {
    assert_reads("gemma2", json!({}), "WFWFWF", 4096, 6 * 4 * 512);
    assert_reads(
        "gemma3_text",
        json!({"sliding_window_pattern": 3, "sliding_window": 512}),
        "WWFWWF",
        512,
        6 * 4 * 512,
    );
    assert_reads("gemma3n_text", json!({"num_kv_shared_layers": 1}), "WWWWFN", 512, 5 * 2 * 512);
    assert_reads("gpt_oss", json!({}), "WFWFWF", 128, 6 * 8 * 128);
    assert_reads("llama4_text", json!({"no_rope_layers": []}), "CCCFCC", 8192, 6 * 8 * 256);
    assert_reads("llama4_text", json!({"no_rope_layers": [1, 0, 1, 0, 1, 1]}), "CFCFCC", 8192, 6 * 8 * 256);
    assert_reads("llama4_text", json!({"attention_chunk_size": null}), "FFFFFF", 0, 6 * 8 * 256);
    assert_reads("qwen3_next", json!({}), "SSSFSS", 0, 2 * 512);
}

#[test]
fn window_and_full_layers_can_have_their_own_heads() {
    let gemma = json!({"num_key_value_heads": 16, "attention_k_eq_v": true, "num_global_key_value_heads": 4});
    assert_reads("gemma4_text", gemma, "WWWWWF", 512, 5 * 16 * 512 + 4 * 1024);
    let resaved = json!({"num_key_value_heads": 16, "per_layer_config": {"05": {"head_dim": 512, "num_key_value_heads": 4}}});
    assert_reads("gemma4_text", resaved, "WWWWWF", 512, 5 * 16 * 512 + 4 * 1024);
    let mimo = json!({"hybrid_layer_pattern": [0, 1, 1, 0, 1, 1], "swa_num_key_value_heads": 8, "attention_chunk_size": 128});
    assert_reads("mimo_v2_flash", mimo, "FWWFWW", 128, (2 * 4 + 4 * 8) * 320);
}

#[test]
fn latent_models_ignore_their_kv_heads() {
    assert_reads("deepseek_v3", json!({"num_key_value_heads": 128, "v_head_dim": 128}), "LLLLLL", 0, 6 * 576);
    let resaved =
        json!({"layer_types": vec!["deepseek_sparse_attention"; 6], "indexer_types": vec!["full"; 6]});
    assert_reads("deepseek_v32", resaved, "LLLLLL", 0, 6 * (576 + 66));
    assert_eq!(
        assert_reads("deepseek_v32", json!({}), "LLLLLL", 0, 6 * (576 + 66)).runs[0].indexer_size,
        128
    );
}

#[test]
fn nemotrons_have_layers_without_attention() {
    let hybrid =
        json!({"hybrid_override_pattern": "M-*EM*", "mamba_num_heads": 64, "torch_dtype": "bfloat16"});
    let state = assert_reads("nemotron_h", hybrid, "SNFNSF", 0, 2 * 8 * 256).runs[0];
    assert_eq!([state.kv_heads, state.k_head_size, state.state_heads, state.v_head_size], [8, 128, 64, 64]);
    assert_eq!((state.conv_type, state.state_type), (ElementType::Bf16, ElementType::F32));
    let blocks = json!([{"attention": {"n_heads_in_group": 8}}, {"attention": {"no_op": true}}, {"attention": {"replace_with_linear": true}}]);
    assert_reads("nemotron-nas", json!({"num_hidden_layers": 3, "block_configs": blocks}), "FNN", 0, 4 * 256);
}

#[test]
fn a_nested_text_model_takes_its_familys_defaults() {
    let gemma = read(r#"{"model_type": "gemma3", "text_config": {"model_type": "gemma3_text", "num_hidden_layers": 34, "hidden_size": 2560}}"#).unwrap();
    assert_eq!((bytes_per_token(&gemma.runs), gemma.context_tokens), (34 * 4 * 1024, Some(131_072)));
    let llava = read(r#"{"model_type": "llava", "text_config": {"model_type": "llama"}}"#).unwrap();
    assert_eq!((bytes_per_token(&llava.runs), llava.family.as_str()), (524_288, "llama"));
}

#[test]
fn an_unlisted_family_has_the_windows_that_it_declares_and_its_warning_reaches_the_plan() {
    for (more, layers) in [
        (json!({"is_encoder_decoder": false}), "FFFFFF"),
        (json!({"sliding_window": 64}), "WWWWWW"),
        (json!({"sliding_window": 64, "use_sliding_window": false}), "FFFFFF"),
        (json!({"sliding_window": 64, "max_window_layers": 4}), "FFFFWW"),
        (json!({"sliding_window": 64, "sliding_window_pattern": 3}), "WWFWWF"),
        (json!({"sliding_window": 64, "sliding_window_pattern": "LG"}), "WFWFWF"),
        (json!({"sliding_window": 64, "sliding_window_layout": [0, 1, 0, 1, 0, 1]}), "FFFFFF"),
        (json!({"sliding_window": -1}), "FFFFFF"),
        (json!({"sliding_window": 64, "kv_lora_rank": 512}), "LLLLLL"),
    ] {
        let model = read(config("new\u{1b}family", more)).unwrap();
        assert_eq!((letters(&model.runs).as_str(), model.family.as_str()), (layers, "new\\u{1b}family"));
        let plan = kv_budget(&KvQuery::default().runs(&model.runs)).unwrap();
        assert!(
            model.warnings.contains(Warning::UnlistedFamily)
                && plan.warnings.contains(Warning::UnlistedFamily)
        );
    }
}

#[test]
fn a_cache_that_is_not_modelled_is_refused_by_name() {
    for (family, more, sign) in [
        ("novel", json!({"compress_ratios": [4, 128]}), "compress_ratios"),
        ("novel", json!({"linear_attn_config": {"head_dim": 128}}), "linear_attn_config"),
        ("novel", json!({"attn_config": {"kv_n_heads": 8}}), "attn_config"),
        ("novel", json!({"mla_scale_kv_lora": true}), "mla_scale_kv_lora"),
        ("novel", json!({"mamba_d_state": 16}), "mamba_d_state"),
        ("novel", json!({"loop_num": 2}), "loop_num"),
        ("novel", json!({"layer_types": ["conv"]}), "conv"),
        ("hunyuan", json!({"use_cla": true}), "use_cla"),
        ("minimax_m2", json!({"attn_type_list": [0, 1]}), "attn_type_list"),
        ("deepseek_v32", json!({"indexer_types": vec!["folded"; 6]}), "folded"),
        ("deepseek_v4", json!({"compress_ratios": vec![7; 6]}), "7 in compress_ratios"),
        ("llama", json!({"layer_types": ["linear_attention"]}), "linear_attention"),
        ("bart", json!({}), "is_encoder_decoder"),
        ("t5", json!({"is_encoder_decoder": true}), "is_encoder_decoder"),
    ] {
        assert_fails(read(config(family, more)), ErrorKind::Unsupported, &["config.json", family, sign]);
    }
}

#[test]
fn files_as_people_save_them_read_like_a_clean_one() {
    let clean = config("gemma2", json!({"note": "Infinity \" [ é"}));
    let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replacen('{', r#"{"time_step_limit": [0.0, Infinity, -Infinity, NaN], "text_config": null, "layer_types": null,"#, 1).into_bytes(),
        clean.replace("4096", "4096.0").into_bytes(),
        utf16,
    ] {
        assert_eq!(read(variant), read(&clean));
    }
}

#[test]
fn a_broken_file_gets_an_error_that_names_the_cause() {
    let llama = |more| config("llama", more);
    for (text, cause) in [
        (String::new(), "empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\n".into(), "Git LFS"),
        ("<!DOCTYPE html>".into(), "neither"),
        (llama(json!({}))[..40].into(), "truncated"),
        (r#"{"model_type": "llama"}"#.into(), "num_hidden_layers"),
        (llama(json!({"num_hidden_layers": 4_000_000_000_u32})), "limit"),
        (llama(json!({"num_hidden_layers": "32"})), "whole number"),
        (llama(json!({"num_key_value_heads": -8})), "num_key_value_heads"),
        (llama(json!({"num_attention_heads": 0})), "is 0"),
        (llama(json!({"num_attention_heads": 7})), "do not divide"),
        (llama(json!({"layer_types": ["full_attention"]})), "lists 1 layers"),
    ] {
        assert_fails(read(text), ErrorKind::Unreadable, &["config.json", cause]);
    }
}

#[test]
fn sglang_pools_step_3_7s_windows_only_from_a_text_config() {
    let kinds = ["full_attention", "sliding_attention", "sliding_attention"].repeat(2);
    let keys = json!({"sliding_window": 512, "layer_types": kinds});
    let is_whole = |text: String| read(text).unwrap().runs.iter().any(|run| run.full_in_sglang);
    let nested =
        format!(r#"{{"model_type": "step3p7", "text_config": {}}}"#, config("step3p5", keys.clone()));
    assert!(is_whole(config("step3p7", keys)) && !is_whole(nested));
}
