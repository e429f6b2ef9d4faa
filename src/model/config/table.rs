//! The families that a config.json can name. Defaults are those of each family's class in transformers.

use super::family::{Family, row};
use super::keys::{CONTEXT, HEAD, INDEXER, KV_HEADS, LATENT, PERIOD, ROPE, WINDOW};
use super::kinds::Kind::{Full as F, FullAndState, State as S, Window as W};
use super::kinds::Pattern::{self, All, Cycle, CycleEndingFull, Optional, Own, Period};
use super::kinds::{declared_windows, early_windows, late_windows, only_as_listed};
use super::states::{gated_delta, kimi_delta, lightning, mamba, mamba_2, rwkv, short_convolution};
use super::unusual::{
    cohere, databricks, deepseek_v4, encoders, exaone, gemma4, inkling, kimi, liquid, llama, loops, mambas,
    mimo, minimax, mistral, muse, nemotron, olmo, per_layer_heads, qwen4, recurrent_gemma, step, zaya,
};

pub(super) fn find(name: &str) -> &'static Family {
    FAMILIES.iter().find(|family| family.names.split_whitespace().any(|own| own == name)).unwrap_or(&UNLISTED)
}

static UNLISTED: Family = row("", Optional(declared_windows), &[]);

const FULL: Pattern = All(F);
const DELTA: Pattern = Period(S, INTERVAL);
const INTERVAL: &str = "full_attention_interval";
const SWITCH: (&str, u32) = ("use_sliding_window", 0);
const QWEN_WINDOW: [(&str, u32); 3] = [(WINDOW, 4096), SWITCH, ("max_window_layers", 28)];
const MLA: [(&str, u32); 2] = [(LATENT, 512), (ROPE, 64)];
const SPARSE_MLA: [(&str, u32); 3] = [MLA[0], MLA[1], (INDEXER, 128)];
const GEMMA_4_KEYS: &[&str] = &["kv_shared", "global_head_dim", "per_layer_config"];

#[rustfmt::skip]
static FAMILIES: &[Family] = &[
    // Full attention.
    row("llama", FULL, &[]).nested(32, 4096, 32),
    row("apertus apertus1p5_text aquila arcee arctic aria_text baichuan bailing_moe biogpt bloom chameleon \
         chatglm codegen cohere ctrl deepseek deepseek_ocr2_text diffllama dots_ocr ernie4_5_moe_vl exaone \
         flex_olmo git gpt2 gpt_neo gpt_neox gpt_neox_japanese gptj granite granite4_vision_text granitemoe \
         granitemoeshared hunyuan hunyuan_v1_dense hunyuan_v1_moe hunyuan_vl_text hyperclovax internlm \
         internlm2 jais2 kosmos_2_5_text_model kosmos_2_text_model llava llava_llama minicpm minicpmo \
         minicpmv mixformer-sequential molmo nanochat nemotron olmo olmo2 olmoe opt orion persimmon phi \
         phi-msft phi3small qwen skywork stablelm stablelm_epoch step3_text telechat trocr unlimited_ocr_text \
         xglm xverse", FULL, &[]),
    row("falcon RefinedWeb RefinedWebModel", FULL, &[("multi_query", 1), (CONTEXT, 2048)]),
    row("gpt_bigcode", FULL, &[("multi_query", 1)]),
    row("gemma", FULL, &[(KV_HEADS, 16), (HEAD, 256)]).nested(28, 3072, 16),
    row("helium", FULL, &[(HEAD, 128)]),
    row("glm4v glm4v_text", FULL, &[(KV_HEADS, 2)]),
    row("ernie4_5 glm glm4 internlm3 minicpm5_moe paddleocr_vl_text", FULL, &[(KV_HEADS, 2), (HEAD, 128)]),
    row("ernie4_5_moe ernie4_5_vl_moe_text granite_docling_text smollm3", FULL, &[(KV_HEADS, 4)]),
    row("sarvam_moe", FULL, &[(KV_HEADS, 4), (HEAD, 64)]),
    row("bitnet", FULL, &[(KV_HEADS, 5)]),
    row("emu3_text_model glm4_moe glm4v_moe_text glm_ocr_text", FULL, &[(KV_HEADS, 8)]),
    row("param2moe", FULL, &[(KV_HEADS, 8), (HEAD, 64)]),
    row("cosmos3_edge_text hy_v3 iquestcoder minimax_m2 molmo2_text molmo3_text seed_oss solar_open", FULL,
        &[(KV_HEADS, 8), (HEAD, 128)]),
    row("jetmoe", FULL, &[(KV_HEADS, 16), ("kv_channels", 128)]),
    row("dbrx mpt", FULL, &[]).read_by(databricks::layers).with(&["attn_config"]),
    row("deci openelm", FULL, &[]).read_by(per_layer_heads::layers).with(&["num_key_value_heads_per_layer"]),
    row("nemotron-nas nemotron_nas", FULL, &[]).read_by(nemotron::searched_layers).with(&["block_configs"]),
    row("mllama mllama_text_model", FULL, &[(KV_HEADS, 8)])
        .nested(40, 4096, 32).read_by(llama::vision_layers).with(&["cross_attention_layers"]),

    // Windows as an option.
    row("mistral ministral", All(W), &[(KV_HEADS, 8), (WINDOW, 4096)]).nested(32, 4096, 32),
    row("ministral3", All(W), &[(KV_HEADS, 8), (HEAD, 128)]),
    row("mixtral phimoe phi4_multimodal", All(W), &[(KV_HEADS, 8)]),
    row("params.json", All(W), &[]).read_by(mistral::params_layers),
    row("phi3 phi3_v phi4mm doge", All(W), &[]),
    row("starcoder2", All(W), &[(KV_HEADS, 2)]),
    row("moshi", All(W), &[(WINDOW, 3000)]),
    row("qwen2 qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text qwen2_5_omni_text mimo", Optional(late_windows),
        &QWEN_WINDOW).nested(32, 4096, 32),
    row("qwen2_moe", Optional(early_windows), &QWEN_WINDOW),
    row("qwen3 qwen3_vl qwen3_vl_text", Optional(late_windows), &[(HEAD, 128), QWEN_WINDOW[0], SWITCH, QWEN_WINDOW[2]])
        .nested(32, 4096, 32),
    row("qwen3_moe qwen3_omni_moe_text", All(W), &[(KV_HEADS, 4), QWEN_WINDOW[0], SWITCH]),
    row("qwen3_vl_moe qwen3_vl_moe_text", FULL, &[]),
    row("dots1", Optional(late_windows), &[(WINDOW, 4096), ("max_window_layers", 62)]),

    // Windows or chunks between full layers.
    row("llama4 llama4_text", Own(llama::chunks), &[(KV_HEADS, 8), (HEAD, 128), ("attention_chunk_size", 8192)])
        .nested(48, 5120, 40),
    row("gemma2 vaultgemma", Period(W, PERIOD), &[(KV_HEADS, 4), (HEAD, 256), (WINDOW, 4096), (PERIOD, 2)])
        .nested(26, 2304, 8),
    row("gemma3 gemma3_text", Period(W, PERIOD),
        &[(KV_HEADS, 4), (HEAD, 256), (WINDOW, 4096), (PERIOD, 6), (CONTEXT, 131_072)])
        .nested(26, 2304, 8).read_by(encoders::gemma_layers),
    row("gemma3n gemma3n_text", Period(W, PERIOD),
        &[(KV_HEADS, 2), (HEAD, 256), (WINDOW, 512), (PERIOD, 5), ("num_kv_shared_layers", 15)])
        .nested(35, 2048, 8).with(&["kv_shared"]),
    row("gemma4 gemma4_text", Own(gemma4::kinds),
        &[(KV_HEADS, 4), (HEAD, 256), (WINDOW, 512), ("global_head_dim", 512)])
        .nested(30, 2304, 8).read_by(gemma4::layers).with(GEMMA_4_KEYS),
    row("gemma4_unified gemma4_unified_text", Own(gemma4::kinds),
        &[(KV_HEADS, 4), (HEAD, 256), (WINDOW, 1024), ("global_head_dim", 512)])
        .nested(30, 2304, 8).read_by(gemma4::layers).with(GEMMA_4_KEYS),
    row("gpt_oss", Period(W, PERIOD), &[(KV_HEADS, 8), (HEAD, 64), (WINDOW, 128), (PERIOD, 2)]),
    row("mimo_v2 mimo_v2_flash", Own(mimo::kinds), &[(KV_HEADS, 4), (HEAD, 192), ("v_head_dim", 128), (WINDOW, 128)])
        .read_by(mimo::layers).with(&["hybrid_", "swa_"]),
    row("cohere2", Period(W, PERIOD), &[(WINDOW, 4096), (PERIOD, 4)]).nested(40, 8192, 64),
    row("cohere2_moe", Own(cohere::kinds), &[(HEAD, 128), (WINDOW, 4096)]),
    row("olmo3", Cycle(&[], &[W, W, W, F]), &[(WINDOW, 4096)]),
    row("exaone4 exaone_moe", Own(exaone::kinds), &[(WINDOW, 4096)]),
    row("afmoe", Period(W, "global_attn_every_n_layers"),
        &[(HEAD, 128), (WINDOW, 1024), ("global_attn_every_n_layers", 4)]),
    row("ergo", Period(W, "global_attention_every_n_layers"),
        &[(KV_HEADS, 8), (WINDOW, 512), ("global_attention_every_n_layers", 4)]),
    row("beam", CycleEndingFull(&[], &[W, W, W, W, W, F]), &[(KV_HEADS, 8), (HEAD, 128), (WINDOW, 512)]),
    row("flint", CycleEndingFull(&[F], &[F, W, W, W]), &[(KV_HEADS, 4), (HEAD, 128), (WINDOW, 513)]),
    row("kolibri1 kolibri1_1", Cycle(&[], &[W, W, W, W, F]), &[(KV_HEADS, 4), (HEAD, 128), (WINDOW, 513)])
        .with(&["kv_source"]),
    row("cwm", Cycle(&[], &[F, W, W, W]), &[(KV_HEADS, 8), (HEAD, 128), (WINDOW, 8192)]),
    row("granite_swa", Cycle(&[], &[F, W, W, W]), &[(KV_HEADS, 4), (WINDOW, 128)]),
    row("granitemoe_swa", Cycle(&[], &[F, W, W, W]), &[(WINDOW, 128)]),
    row("modernbert-decoder", Cycle(&[], &[F, W, W]), &[]),
    row("muse_glimmer_text", Own(muse::kinds), &[(KV_HEADS, 2), (HEAD, 128), (WINDOW, 2048)]),
    row("muse_spark_text", Own(muse::kinds), &[(KV_HEADS, 16), (HEAD, 64), (WINDOW, 2048)]),
    row("cohere_compass_text", Own(only_as_listed), &[(WINDOW, 4096)]),
    row("laguna", Own(only_as_listed), &[(KV_HEADS, 8), (HEAD, 128), (WINDOW, 512)]),
    row("mellum", Own(only_as_listed), &[(KV_HEADS, 4), (HEAD, 128), (WINDOW, 1024)]),
    row("step3p5 step3p7", Own(only_as_listed), &[(KV_HEADS, 8), (HEAD, 128)])
        .read_by(step::layers).with(&["attention_other_setting", "per_layer_config"]),

    // Latent and sparse attention.
    row("axk1 deepseek_v2 deepseek_v3 glm4_moe_lite kimi_k2 sarvam_mla youtu", FULL, &MLA),
    row("mistral4", FULL, &[(LATENT, 256), (ROPE, 64)]),
    row("minicpm3", FULL, &[(LATENT, 256), (ROPE, 32), ("qk_nope_head_dim", 64)]),
    row("deepseek_v32 glm_moe_dsa", FULL, &SPARSE_MLA),
    row("hy_v4 hy_v4_vl_text", FULL, &[MLA[0], MLA[1], SPARSE_MLA[2], ("index_topk_freq", 4)]),
    row("mistral_large4_text", FULL, &SPARSE_MLA).with(&["kv_source"]),
    row("axk2", FULL, &[(LATENT, 128), (ROPE, 32), (INDEXER, 128)]),
    row("dots3_note_text", Cycle(&[F], &[F, W, W, W]),
        &[MLA[0], MLA[1], SPARSE_MLA[2], (WINDOW, 512), ("swa_kv_lora_rank", 1024)])
        .with(&["swa_", "per_layer_config", "mla_scale_"]),
    row("deepseek_v4", FULL, &[(HEAD, 512), (ROPE, 64), (WINDOW, 128), (INDEXER, 128)])
        .read_by(deepseek_v4::layers).with(&["compress_rat"]),
    row("minimax_m3 minimax_m3_vl minimax_m3_vl_text", FULL, &[(KV_HEADS, 4), (HEAD, 128), (INDEXER, 128)])
        .read_by(minimax::sparse_layers).with(&["sparse_attention_config"]),

    // Layers with several caches.
    row("nanbeige", FULL, &[("num_loops", 2)]),
    row("ouro", Optional(late_windows), &[("total_ut_steps", 4), SWITCH]),
    row("longcat_flash longcat_flash_ngram", FULL, &MLA)
        .counted_by(&["num_layers"]).read_by(loops::longcat_layers).with(&["mla_scale_"]),
    row("dory", Cycle(&[], &[W, W, W, F]), &[(KV_HEADS, 4), (HEAD, 256), (WINDOW, 1024)])
        .read_by(loops::dory_layers).with(&["recurrent_loops"]),
    row("hrm_text", FULL, &[(HEAD, 128)]).read_by(loops::hrm_layers).with(&["L_cycles"]),

    // Linear attention.
    row("qwen3_next", DELTA, &[(KV_HEADS, 2), (HEAD, 256), (INTERVAL, 4), ("num_nextn_predict_layers", 1)])
        .state(gated_delta),
    row("qwen3_5 qwen3_5_text", DELTA, &[(KV_HEADS, 4), (HEAD, 256), (INTERVAL, 4)])
        .nested(32, 4096, 16).state(gated_delta),
    row("qwen3_5_moe qwen3_5_moe_text", DELTA, &[(KV_HEADS, 2), (HEAD, 256), (INTERVAL, 4)])
        .nested(40, 2048, 16).state(gated_delta),
    row("qwen4_text qwen4_moe_text qwen4_exp_text", DELTA,
        &[(KV_HEADS, 2), (HEAD, 256), (INTERVAL, 4), ("indexer_head_dim", 256), ("indexer_compress_ratio", 4)])
        .state(gated_delta).read_by(qwen4::layers).with(&["compress_rat"]),
    row("olmo_hybrid", Cycle(&[], &[S, S, S, F]), &[]).state(olmo::state),
    row("lara_mini", Cycle(&[], &[S, W, S, F, W]),
        &[(KV_HEADS, 4), (HEAD, 128), (WINDOW, 512), ("linear_num_key_heads", 8), ("linear_num_value_heads", 16)])
        .state(gated_delta),
    row("kimi_linear", Own(kimi::kinds), &[MLA[0], MLA[1], ("linear_head_dim", 128), ("linear_conv_kernel_dim", 4)])
        .state(kimi_delta).with(&["attn_config"]),
    row("glm5_next_text", Cycle(&[], &[S, S, S, F]),
        &[MLA[0], SPARSE_MLA[2], ("index_kpool", 16), ("linear_head_dim", 128), ("linear_conv_kernel_dim", 4)])
        .state(kimi_delta).with(&["attn_config", "index_kpool"]),
    row("bailing_hybrid", Period(S, "layer_group_size"),
        &[MLA[0], MLA[1], (HEAD, 128), ("layer_group_size", 6), ("short_conv_kernel_size", 4)]).state(kimi_delta),
    row("minimax minimax_m1 minimax_text_01", Own(minimax::kinds), &[(KV_HEADS, 8)]).state(lightning),

    // Mamba, convolutions and other states.
    row("mamba falcon_mamba", All(S), &[]).state(mamba),
    row("mamba2", All(S), &[("state_size", 128), ("n_groups", 8)]).state(mamba_2),
    row("jamba", Own(mambas::jamba_kinds), &[(KV_HEADS, 8)]).state(mamba),
    row("bamba", Own(mambas::bamba_kinds), &[(KV_HEADS, 8), ("mamba_d_state", 256)]).state(mamba_2),
    row("granitemoehybrid", All(S), &[("mamba_d_state", 256)]).state(mamba_2),
    row("falcon_h1", All(FullAndState), &[(KV_HEADS, 8), ("mamba_d_state", 256)]).state(mamba_2),
    row("zamba", Own(mambas::zamba_kinds), &[]).state(mamba).read_by(mambas::zamba_layers),
    row("zamba2", Own(mambas::must_be_listed), &[("mamba_d_state", 64), ("n_mamba_heads", 8)])
        .state(mamba_2).read_by(mambas::zamba_layers),
    row("nemotron_h", Own(mambas::must_be_listed),
        &[(KV_HEADS, 8), (HEAD, 128), ("n_groups", 8), ("ssm_state_size", 128)]).state(nemotron::state),
    row("lfm2 lfm2_moe", Own(liquid::kinds), &[(KV_HEADS, 8), ("conv_L_cache", 3)]).state(short_convolution),
    row("lfm3", Cycle(&[S], &[S, F, S, W]), &[(KV_HEADS, 4), (HEAD, 128), (WINDOW, 256), ("conv_L_cache", 7)])
        .state(short_convolution),
    row("inkling_text", Own(inkling::kinds),
        &[(KV_HEADS, 8), (HEAD, 128), (WINDOW, 512), ("swa_num_key_value_heads", 16)])
        .state(inkling::state).read_by(inkling::layers).with(&["swa_"]),
    row("inkling2_text inkling2_loop_text", Own(inkling::kinds),
        &[(KV_HEADS, 8), (HEAD, 128), (WINDOW, 1024), ("swa_num_key_value_heads", 8)])
        .state(inkling::state).read_by(inkling::layers).with(&["swa_", "loop_num"]),
    row("zaya", All(FullAndState), &[(KV_HEADS, 2), (HEAD, 128)]).state(zaya::state),
    row("recurrent_gemma", Own(recurrent_gemma::kinds), &[("attention_window_size", 2048)])
        .state(recurrent_gemma::state),
    row("rwkv", All(S), &[("head_size", 3)]).state(rwkv),
    row("rwkv5 rwkv6 rwkv7", All(S), &[("head_size", 64)]).state(rwkv),

    // The decoders of encoder-decoder families, on their own.
    row("bart bigbird_pegasus blenderbot blenderbot-small marian mbart mvp pegasus plbart whisper", FULL, &[])
        .read_by(encoders::decoder_alone),

    // Encoders, which keep nothing unless they are set up as decoders.
    row("albert bert bert-generation big_bird camembert data2vec-text deberta deberta-v2 distilbert electra \
         ernie eurobert megatron-bert modernbert mpnet nomic_bert rembert roberta roberta-prelayernorm \
         roc_bert roformer xlm-roberta xlm-roberta-xl xmod", FULL, &[]).read_by(encoders::layers),
];
