//! What a tensor is for, from its name in a GGUF or a safetensors checkpoint.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    TokenTable,
    OtherTable,
    OutputHead,
    FinalNorm,
    Block(usize, Part),
    Prediction,
    Projector,
    Other,
}

/// A tensor's place in a numbered block, as far as it bears on how ranks divide it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Expert,
    KvProjection,
    FusedQkv,
    Unsplit,
    Split,
}

/// The word before a block's number.
const BLOCKS: &[&str] = &["blk", "layers", "layer", "h", "blocks", "block"];

/// Outside the blocks, the last word but one decides: `lm_head.weight`, `lm_head.scales`.
#[rustfmt::skip]
const MODULES: &[(Role, &[&str])] = &[
    (Role::TokenTable, &[
        "token_embd", "embed_tokens", "tok_embeddings", "wte", "word_embeddings", "token_embeddings", "embed_in",
        "embeddings", "embedding", "embed",
    ]),
    (Role::OtherTable, &[
        "position_embd", "token_types", "per_layer_token_embd", "wpe", "position_embeddings", "embed_positions",
        "token_type_embeddings", "embed_tokens_per_layer",
    ]),
    (Role::OutputHead, &["output", "lm_head", "embed_out", "output_layer", "head"]),
    (Role::FinalNorm, &[
        "output_norm", "norm", "ln_f", "norm_f", "final_norm", "final_layernorm", "final_layer_norm",
    ]),
];

/// Inside a block, the first row with any of the name's words decides.
#[rustfmt::skip]
const PARTS: &[(Part, &[&str])] = &[
    (Part::Expert, &[
        "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps", "ffn_gate_up_exps", "experts", "switch_mlp",
        "input_linear", "output_linear",
    ]),
    (Part::Unsplit, &[
        // Routers.
        "ffn_gate_inp", "ffn_gate_inp_shexp", "exp_probs_b", "gate", "router", "shared_expert_gate",
        // Projections into a latent, and sparse attention's indexer.
        "attn_q_a", "attn_kv_a_mqa", "q_a_proj", "kv_a_proj_with_mqa", "wq_a", "wkv_a", "wkv_a_with_mqa", "wkv",
        "indexer", "compressor", "ffn_latent_down", "ffn_latent_up", "fc1_latent_proj", "fc2_latent_proj",
        // Gemma's per-layer inputs.
        "inp_gate", "per_layer_input_gate", "per_layer_projection", "altup",
    ]),
    (Part::KvProjection, &["attn_k", "attn_v", "k_proj", "v_proj", "wk", "wv"]),
    (Part::FusedQkv, &["attn_qkv", "qkv_proj", "query_key_value", "c_attn", "Wqkv", "wqkv"]),
];

/// The first word of a GGUF's image and audio tensors, and of some checkpoints'.
const PROJECTOR_ROOTS: &[&str] = &["v", "a", "mm", "vpm", "apm", "vit", "mlp1", "resampler", "aligner"];
const PROJECTOR_SIGNS: &[&str] = &["vision", "visual", "audio", "projector", "connector", "patch_merger"];

pub(super) fn of(name: &str) -> Role {
    let mut words = name.split('.');
    if words.clone().next().is_some_and(|root| PROJECTOR_ROOTS.contains(&root)) {
        return Role::Projector;
    }
    let mut previous = "";
    while let Some(word) = words.next() {
        if PROJECTOR_SIGNS.iter().any(|sign| word.contains(sign)) {
            return Role::Projector;
        }
        if word.starts_with("mtp") || word == "nextn" {
            return Role::Prediction;
        }
        if let Some(number) = word.parse().ok().filter(|_| BLOCKS.contains(&previous)) {
            return Role::Block(number, part(words, module(name)));
        }
        previous = word;
    }
    let module = module(name);
    MODULES.iter().find(|(_, names)| names.contains(&module)).map_or(Role::Other, |(role, _)| *role)
}

fn module(name: &str) -> &str {
    name.rsplit('.').nth(1).unwrap_or(name)
}

fn part<'a>(words: impl Iterator<Item = &'a str> + Clone, module: &str) -> Part {
    let is_norm = module.contains("norm") || module.starts_with("ln_");
    match PARTS.iter().find(|(_, names)| words.clone().any(|word| names.contains(&word))) {
        Some((part, _)) => *part,
        None if is_norm => Part::Unsplit,
        None => Part::Split,
    }
}
