//! What a budget is asked about.

use super::{ElementType, LayerRun};
use crate::error::{Error, Result};
use crate::named::named_enum;

named_enum! {
    /// A slot of the ledger.
    Cost {
        /// `weights_bytes`.
        Weights = 0x1, "weights";
        /// `activations_bytes`.
        Activations = 0x2, "activations";
        /// `runtime_bytes`.
        Runtime = 0x4, "runtime";
        /// The graphs' measurement, or else their estimate.
        Graphs = 0x8, "graphs";
        /// `other_bytes`.
        Other = 0x10, "other";
    }
}

named_enum! {
    /// What a fraction is taken of.
    #[derive(Default)]
    FractionOf {
        /// What was free before any cost, as SGLang does.
        #[default]
        Free = 0, "free";
        /// The device's total, as vLLM does.
        Total = 1, "total";
        /// What remains after the costs, as TensorRT-LLM does.
        Remainder = 2, "remainder";
    }
}

named_enum! {
    /// The allocator that a plan describes.
    #[derive(Default)]
    Layout {
        /// Each sequence is rounded up to whole blocks, and a window holds at most its size.
        #[default]
        Plain = 0, "plain";
        /// llama.cpp's cell padding, streams and window sizing.
        LlamaCpp = 1, "llama.cpp";
        /// vLLM's block pool with hybrid groups.
        Vllm = 2, "vllm";
    }
}

/// What to ask of [`kv_budget`](super::kv_budget), for one rank. Zero means the default, never a margin.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct KvQuery<'a> {
    /// Free memory now: a GPU's `free_bytes`, or the host's `share_bytes`.
    pub free_bytes: u64,
    /// The device's total. Needed for a fraction of the total.
    pub total_bytes: u64,
    /// The weights.
    pub weights_bytes: u64,
    /// The activation peak, without graphs.
    pub activations_bytes: u64,
    /// The context, NCCL and libraries.
    pub runtime_bytes: u64,
    /// What the graphs are expected to take.
    pub graphs_estimate_bytes: u64,
    /// What the graphs took. It replaces the estimate, even when 0.
    pub graphs_measured_bytes: Option<u64>,
    /// Any other cost.
    pub other_bytes: u64,
    /// The costs that `free_bytes` already lacks. Mapped, unlocked weights are never resident against
    /// a host or unified reading, which counts them as cache.
    pub resident: &'a [Cost],
    /// A pool that the caller already holds and is sizing again.
    pub kv_held_bytes: u64,
    /// Memory to leave alone.
    pub reserve_bytes: u64,
    /// The fraction to use, in parts per million. 0 means the whole.
    pub fraction_ppm: u32,
    /// What the fraction is taken of.
    pub fraction_of: FractionOf,
    /// The model's layers in order. A draft model's are further runs. Without any, only the ledger is given.
    pub runs: &'a [LayerRun],
    /// The allocator to describe.
    pub layout: Layout,
    /// The element type of keys, and of a latent cache.
    pub k_type: ElementType,
    /// The element type of values.
    pub v_type: ElementType,
    /// Tokens in each sequence. 0 leaves what depends on it unknown.
    pub sequence_tokens: u64,
    /// Sequences at once. 0 means 1.
    pub sequences: u64,
    /// The tensor-parallel size. 0 means 1.
    pub tensor_parallel: u32,
    /// This pipeline stage's first layer.
    pub layer_begin: u32,
    /// The layer after this stage's last. 0 means the end of the model.
    pub layer_end: u32,
    /// Tokens in a block. 0 means 1 for plain and 16 for vLLM. llama.cpp takes none.
    pub block_tokens: u32,
    /// Tokens in flight, which size a window: llama.cpp's ubatch (0 means 512), or all of vLLM's
    /// batches together (0 means 2048). Plain does not depend on it.
    pub batch_tokens: u32,
    /// Store windows and chunks whole, like full layers.
    pub full_window: bool,
    /// llama.cpp: one stream for all sequences.
    pub kv_unified: bool,
    /// llama.cpp: flash attention is off.
    pub no_flash_attention: bool,
    /// vLLM: prefix caching is off.
    pub no_prefix_caching: bool,
}

pub(super) const WHOLE_PPM: u32 = 1_000_000;

impl KvQuery<'_> {
    pub(super) fn check(&self, runs: usize) -> Result<()> {
        let (llama_cpp, vllm) = (self.layout == Layout::LlamaCpp, self.layout == Layout::Vllm);
        let faults = [
            (self.fraction_ppm > WHOLE_PPM, "fraction_ppm is above 1000000, the whole"),
            (
                self.fraction_of == FractionOf::Total && self.total_bytes == 0,
                "a fraction of the total needs total_bytes",
            ),
            (self.total_bytes != 0 && self.free_bytes > self.total_bytes, "free_bytes is above total_bytes"),
            (runs == 0 && self.sequence_tokens != 0, "sequence_tokens needs a model's layer runs"),
            (self.layer_end != 0 && self.layer_begin >= self.layer_end, "layer_begin is not below layer_end"),
            (self.kv_unified && !llama_cpp, "kv_unified applies only to the llama.cpp layout"),
            (
                self.no_flash_attention && !llama_cpp,
                "no_flash_attention applies only to the llama.cpp layout",
            ),
            (self.no_prefix_caching && !vllm, "no_prefix_caching applies only to the vllm layout"),
            (self.block_tokens != 0 && llama_cpp, "block_tokens does not apply to the llama.cpp layout"),
            (
                self.no_flash_attention && self.v_type.has_blocks(),
                "llama.cpp needs flash attention for a quantised v_type",
            ),
        ];
        first_fault(faults)
    }
}

pub(super) fn first_fault<const N: usize>(faults: [(bool, &'static str); N]) -> Result<()> {
    faults.into_iter().find(|(found, _)| *found).map_or(Ok(()), |(_, message)| Err(Error::invalid(message)))
}
