//! What is wrong with a query, whatever the model.

use super::Lists;
use super::query::{Draft, KvQuery, Layout, Setting, WHOLE_PPM};
use crate::error::{Error, Result, first_fault};

impl KvQuery<'_> {
    /// What is wrong whatever the layout or engine.
    pub(super) fn check(&self, lists: Lists) -> Result<()> {
        if self.fraction_ppm > WHOLE_PPM {
            return Err(Error::invalid_with(
                "fraction_ppm is {}, above 1000000, the whole",
                [self.fraction_ppm.into()],
            ));
        }
        if self.total_bytes != 0 && self.free_bytes > self.total_bytes {
            let sizes = [self.free_bytes.into(), self.total_bytes.into()];
            return Err(Error::invalid_with("free_bytes is above total_bytes: {} of {}", sizes));
        }
        if self.layer_end != 0 && self.layer_begin >= self.layer_end {
            let layers = [self.layer_begin.into(), self.layer_end.into()];
            return Err(Error::invalid_with("layer_begin is not below layer_end: {}..{}", layers));
        }
        if self.tensor_parallel > 1 && !self.tensor_parallel.is_multiple_of(self.token_ranks()) {
            let ranks = [self.tensor_parallel.into(), self.context_parallel.into()];
            return Err(Error::invalid_with(
                "{} tensor-parallel ranks do not divide by context_parallel {}",
                ranks,
            ));
        }
        let (has_runs, has_draft_runs) = (!lists.runs.is_empty(), !lists.draft_runs.is_empty());
        first_fault([
            (!has_runs && self.sequence_tokens != 0, "sequence_tokens needs a model's layer runs"),
            (!has_runs && self.engine.is_some(), "an engine needs a model's layer runs"),
            (!has_runs && self.draft.is_some(), "a draft needs a model's layer runs"),
            (
                self.draft == Some(Draft::Mtp) && !has_draft_runs,
                "the mtp draft needs prediction layers, and there are none",
            ),
            (self.draft == Some(Draft::Model) && !has_draft_runs, "a draft model needs draft_runs"),
            (self.draft.is_none() && has_draft_runs, "draft_runs is set, but draft is not"),
        ])
    }

    /// The settings that a bare layout lacks.
    pub(super) fn check_layout(&self) -> Result<()> {
        let (llama_cpp, vllm) = (self.layout == Layout::LlamaCpp, self.layout == Layout::Vllm);
        first_fault([
            (self.kv_unified && !llama_cpp, "kv_unified applies only to the llama.cpp layout"),
            (
                self.no_flash_attention && !llama_cpp,
                "no_flash_attention applies only to the llama.cpp layout",
            ),
            (self.no_prefix_caching && !vllm, "no_prefix_caching applies only to the vllm layout"),
            (self.block_tokens != 0 && llama_cpp, "block_tokens does not apply to the llama.cpp layout"),
            (
                self.context_parallel > 1 && llama_cpp,
                "context_parallel does not apply to the llama.cpp layout",
            ),
            (
                self.no_flash_attention && self.v_type.has_blocks(),
                "llama.cpp needs flash attention for a quantised v_type",
            ),
            (self.gives(Setting::PromptCache), "prompt_cache_bytes applies only to the llama-server engine"),
            (
                self.gives(Setting::ContextCheckpoints),
                "context_checkpoints applies only to the llama-server engine",
            ),
            (self.host_free_bytes != 0, "host_free_bytes applies only to the llama-server engine"),
        ])
    }
}
