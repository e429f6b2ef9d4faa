//! The kinds of cache beyond plain attention, in the keys that published files use.

use membudget::{
    ElementType, ErrorKind, KvPlan, KvQuery, Layout, ModelInfo, Warning, kv_budget, read_config,
};
use serde_json::{Value, json};

use super::config_files::config;
use crate::support::{assert_fails, bytes_per_token, letters};

fn read(family: &str, more: Value) -> ModelInfo {
    read_config(&config(family, more)).unwrap()
}

fn plan(model: &ModelInfo, sequence_tokens: u64, tensor_parallel: u32) -> KvPlan {
    let query = KvQuery::default()
        .runs(&model.runs)
        .sequence_tokens(sequence_tokens)
        .tensor_parallel(tensor_parallel);
    kv_budget(&query).unwrap()
}

/// What a sequence holds whatever its length.
fn state_bytes(model: &ModelInfo, tensor_parallel: u32) -> u64 {
    let plan = plan(model, 1, tensor_parallel);
    plan.needed_bytes.unwrap() - plan.bytes_per_token.unwrap()
}

#[test]
fn states_are_split_among_ranks_but_a_single_group_is_copied() {
    let mamba = read("mamba", json!({}));
    assert_eq!(
        [1, 2].map(|ranks| state_bytes(&mamba, ranks)),
        [8192, 4096].map(|width| 6 * width * (3 + 16) * 2)
    );
    let liquid = read("lfm2", json!({"full_attn_idxs": [2, 5]}));
    assert_eq!((letters(&liquid.runs).as_str(), state_bytes(&liquid, 2)), ("SSFSSF", 4 * 2048 * 2 * 2));
    let falcon = read("falcon_h1", json!({"mamba_d_ssm": 1024, "mamba_n_heads": 8, "mamba_d_state": 64}));
    assert_eq!(bytes_per_token(&falcon.runs), 6 * 8 * 512);
    assert_eq!(state_bytes(&falcon, 2), 6 * ((512 + 2 * 64) * 3 + 512 * 64) * 2);
}

#[test]
fn kimi_numbers_its_layers_from_1_and_minimax_marks_them() {
    let linear =
        json!({"full_attn_layers": [3, 6], "head_dim": 128, "num_heads": 16, "short_conv_kernel_size": 4});
    let kimi = read("kimi_linear", json!({"linear_attn_config": linear, "head_dim": 72}));
    assert_eq!(letters(&kimi.runs), "SSLSSL");
    assert_eq!(state_bytes(&kimi, 1), 4 * (3 * 2048 * 3 * 2 + 2048 * 128 * 4));
    let minimax = read("minimax_m1", json!({"attn_type_list": [0, 0, 1, 0, 0, 1]}));
    assert_eq!((letters(&minimax.runs).as_str(), state_bytes(&minimax, 1)), ("SSFSSF", 4 * 4096 * 128 * 2));
}

#[test]
fn a_shared_indexer_costs_nothing_but_keeps_the_sparse_row() {
    for more in [
        json!({"indexer_types": ["full", "full", "full", "shared", "shared", "shared"]}),
        json!({"index_topk_pattern": "FFFSSS"}),
        json!({"index_topk_freq": 4, "index_skip_topk_offset": 3}),
    ] {
        let runs = read("glm_moe_dsa", more).runs;
        let plan = kv_budget(&KvQuery::default().runs(&runs).k_type(ElementType::Fp8)).unwrap();
        assert_eq!(plan.bytes_per_token, Some(6 * 656 + 3 * 132));
    }
    let sparse = json!({"sparse_attention_freq": [0, 0, 1, 1, 1, 1], "sparse_index_dim": 64});
    let minimax = read("minimax_m3", json!({"sparse_attention_config": sparse}));
    assert_eq!(
        (letters(&minimax.runs).as_str(), bytes_per_token(&minimax.runs)),
        ("FFIIII", 6 * 2048 + 4 * 128)
    );
}

#[test]
fn compressed_layers_keep_a_window_and_a_row_for_each_group_of_tokens() {
    let model = read(
        "deepseek_v4",
        json!({"compress_ratios": [0, 0, 4, 128, 4, 128, 0], "num_nextn_predict_layers": 1}),
    );
    let needed = |tokens| plan(&model, tokens, 8).needed_bytes.unwrap();
    assert_eq!(needed(2048) - needed(1024), 2 * (256 * (1024 + 132) + 8 * 1024));
    assert_eq!(needed(128) - needed(64), 64 * (6 * 1024 + 2 * (289 + 8)));
    assert_eq!((model.prediction_runs[0].window_tokens, model.prediction_runs[0].compress_tokens), (128, 0));
}

#[test]
fn cross_attention_is_counted_for_one_image_and_says_so() {
    let model = read("mllama", json!({"cross_attention_layers": [1, 4]}));
    assert_eq!((bytes_per_token(&model.runs), state_bytes(&model, 1)), (4 * 4096, 2 * 4096 * 4 * 1601));
    assert!(model.warnings.contains(Warning::OneImageAssumed));
    assert!(plan(&model, 1, 1).warnings.contains(Warning::OneImageAssumed));
}

#[test]
fn a_looped_or_doubled_layer_has_a_cache_for_each_pass_and_one_place_in_a_pipeline() {
    let longcat = read("longcat_flash", json!({"num_layers": 3}));
    assert_eq!((longcat.layers, bytes_per_token(&longcat.runs)), (3, 6 * 1152));
    for (family, more) in [("nanbeige", json!({"num_loops": 3})), ("ouro", json!({"total_ut_steps": 3}))] {
        let runs = read(family, more).runs;
        let stage = kv_budget(&KvQuery::default().runs(&runs).layer_begin(4)).unwrap();
        assert_eq!(stage.bytes_per_token, Some(2 * 3 * 16_384));
    }
}

#[test]
fn an_engine_without_a_familys_latent_kernel_stores_its_heads() {
    let runs = read("minicpm3", json!({"v_head_dim": 64})).runs;
    let per_token =
        |layout| kv_budget(&KvQuery::default().runs(&runs).layout(layout)).unwrap().bytes_per_token;
    assert_eq!(per_token(Layout::Plain), Some(6 * 288 * 2));
    assert_eq!(per_token(Layout::LlamaCpp), Some(6 * 32 * (96 + 64) * 2));
    assert!(per_token(Layout::Vllm) >= per_token(Layout::LlamaCpp));
}

#[test]
fn an_embedding_model_has_no_cache() {
    for (family, more) in [("bert", json!({})), ("gemma3_text", json!({"use_bidirectional_attention": true}))]
    {
        let model = read(family, more);
        assert_eq!((letters(&model.runs).as_str(), plan(&model, 512, 1).needed_bytes), ("NNNNNN", Some(0)));
    }
}

#[test]
fn a_params_json_is_told_by_its_keys() {
    let params = |window: Value| {
        let keys = json!({"dim": 4096, "n_layers": 6, "head_dim": 128, "n_heads": 32, "n_kv_heads": 8, "hidden_dim": 14336,
            "moe": {"num_experts": 8, "num_experts_per_tok": 2}, "sliding_window": window});
        read_config(&keys.to_string()).unwrap()
    };
    for (window, layers) in
        [(json!(null), "FFFFFF"), (json!(4096), "WWWWWW"), (json!([null, 64, 64]), "FWWFWW")]
    {
        let model = params(window);
        assert_eq!((letters(&model.runs).as_str(), bytes_per_token(&model.runs)), (layers, 6 * 4096));
        assert!(!model.warnings.contains(Warning::UnlistedFamily));
    }
    let widths = params(json!(null)).inventory;
    assert_eq!(
        [widths.hidden_size, widths.experts, widths.experts_used, widths.expert_size],
        [4096, 8, 2, 14336]
    );
}

#[test]
fn prediction_layers_and_a_declared_type_stand_apart_from_the_runs() {
    let scheme = json!({"kv_cache_scheme": {"num_bits": 8, "type": "float"}});
    let model = read("qwen3_5", json!({"mtp_num_hidden_layers": 2, "quantization_config": scheme}));
    assert_eq!([letters(&model.runs), letters(&model.prediction_runs)], ["SSSFSS", "FF"]);
    assert_eq!(model.inventory.kv_type, Some(ElementType::Fp8));
    let kinds = [vec!["full_attention"; 6], vec!["sliding_attention"]].concat();
    let step =
        read("step3p5", json!({"layer_types": kinds, "num_nextn_predict_layers": 1, "sliding_window": 512}));
    assert_eq!([letters(&step.runs), letters(&step.prediction_runs)], ["FFFFFF", "W"]);
}

#[test]
fn nonsense_is_an_error_and_never_a_model_without_a_cache() {
    for (family, more, cause) in [
        ("qwen3_next", json!({"full_attention_interval": 0}), "full_attention_interval is 0"),
        ("gemma3_text", json!({"sliding_window_pattern": 0}), "sliding_window_pattern is 0"),
        ("llama4_text", json!({"no_rope_layer_interval": 0}), "no_rope_layer_interval is 0"),
        ("novel", json!({"sliding_window": 8, "sliding_window_pattern": 0}), "sliding_window_pattern is 0"),
        ("jamba", json!({"attn_layer_period": 4}), "attn_layer_offset"),
        ("gemma3n_text", json!({"num_kv_shared_layers": 6}), "num_kv_shared_layers"),
        ("kolibri1_1", json!({"kv_source_layers": [1, 1, 2, 3, 4, 5]}), "kv_source_layers"),
        ("bamba", json!({"attn_layer_indices": [6]}), "names layer 6"),
        ("nemotron_h", json!({"hybrid_override_pattern": "------"}), "none of its layers"),
        ("nanbeige", json!({"num_loops": 0}), "num_loops is 0"),
        ("nanbeige", json!({"num_loops": 5000}), "limit of 1024"),
    ] {
        assert_fails(read_config(&config(family, more)), ErrorKind::Unreadable, &[cause]);
    }
}
