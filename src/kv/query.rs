//! What a budget is asked about.

use super::{ElementType, Engine, Inventory, LayerRun, LayerWeights, Lists};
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

named_enum! {
    /// Where speculative tokens come from, if layers make them.
    Draft {
        /// The model's own prediction layers.
        Mtp = 1, "mtp";
        /// A second model.
        Model = 2, "model";
    }
}

named_enum! {
    /// A field of the query whose 0 can be meant, and not left to a default.
    Setting {
        /// `weights_bytes`.
        Weights = 0x1, "weights";
        /// `activations_bytes`.
        Activations = 0x2, "activations";
        /// `runtime_bytes`.
        Runtime = 0x4, "runtime";
        /// `reserve_bytes`.
        Reserve = 0x8, "reserve";
        /// `fraction_of`.
        FractionOf = 0x10, "fraction_of";
        /// `k_type`.
        KType = 0x20, "k_type";
        /// `v_type`.
        VType = 0x40, "v_type";
        /// `speculative_tokens`.
        SpeculativeTokens = 0x80, "speculative_tokens";
        /// `prompt_cache_bytes`.
        PromptCache = 0x100, "prompt_cache";
        /// `checkpoints`.
        Checkpoints = 0x200, "checkpoints";
    }
}

/// What to ask of [`kv_budget`](super::kv_budget), for one rank. Zero means the default: the engine's if
/// there is one, and otherwise never a margin. To mean a zero, list its field in `given`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct KvQuery<'a> {
    /// Free memory now: a GPU's `free_bytes`, or the host's `share_bytes`.
    pub free_bytes: u64,
    /// The device's total. Needed for a fraction of the total.
    pub total_bytes: u64,
    /// All the weights on this rank, a draft's too. 0 means this rank's share of `model` and `draft_model`.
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
    /// The model's layers in order. Without any, only the ledger is given.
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
    /// batches together (0 means 2048). Plain does not depend on it. With an engine it is one batch.
    pub batch_tokens: u32,
    /// Store windows and chunks whole, like full layers.
    pub full_window: bool,
    /// llama.cpp: one stream for all sequences.
    pub kv_unified: bool,
    /// llama.cpp: flash attention is off.
    pub no_flash_attention: bool,
    /// vLLM and SGLang: prefix caching is off.
    pub no_prefix_caching: bool,
    /// The server to plan for, with its own defaults and costs. It chooses the layout.
    pub engine: Option<Engine>,
    /// The fields whose 0 is meant. Any other value counts as given by itself.
    pub given: &'a [Setting],
    /// The GPU's name or a part of it, such as `H100`, for the defaults that depend on the card.
    pub gpu_name: &'a str,
    /// `free_bytes` is the host's memory, and the engine runs on the CPU.
    pub on_cpu: bool,
    /// The GPU's memory is the host's, so what llama-server keeps on the host comes out of `free_bytes` too.
    pub unified_memory: bool,
    /// The model's tensors and widths.
    pub model: Inventory,
    /// Each layer's tensors. Without them, a pipeline stage is charged for every layer's.
    pub layer_weights: &'a [LayerWeights],
    /// Tokens drafted in each step. Without `draft` they come from n-grams, which need no layer.
    pub speculative_tokens: u32,
    /// What drafts them.
    pub draft: Option<Draft>,
    /// The draft's layers: the model's `prediction_runs`, or the second model's `runs`.
    pub draft_runs: &'a [LayerRun],
    /// The second model's tensors and widths.
    pub draft_model: Inventory,
    /// How many of the tensor-parallel ranks share each sequence's tokens. 0 means 1.
    pub context_parallel: u32,
    /// llama-server on a GPU: the host's headroom. 0 means unknown.
    pub host_free_bytes: u64,
    /// llama-server: the prompt cache (`--cache-ram`). 0 means 8 GiB, or as much as is safe.
    pub prompt_cache_bytes: u64,
    /// llama-server: the context checkpoints of each slot. 0 means 32, or as many as are safe.
    pub checkpoints: u32,
}

pub(super) const WHOLE_PPM: u32 = 1_000_000;

impl KvQuery<'_> {
    /// Whether the caller chose the setting, so that no default may replace it.
    pub(super) fn gives(&self, setting: Setting) -> bool {
        let is_set = match setting {
            Setting::Weights => self.weights_bytes != 0,
            Setting::Activations => self.activations_bytes != 0,
            Setting::Runtime => self.runtime_bytes != 0,
            Setting::Reserve => self.reserve_bytes != 0,
            Setting::FractionOf => self.fraction_of != FractionOf::default(),
            Setting::KType => self.k_type != ElementType::default(),
            Setting::VType => self.v_type != ElementType::default(),
            Setting::SpeculativeTokens => self.speculative_tokens != 0,
            Setting::PromptCache => self.prompt_cache_bytes != 0,
            Setting::Checkpoints => self.checkpoints != 0,
        };
        is_set || self.given.contains(&setting)
    }

    /// Whether the caller gave the cost, or said that the reading already lacks it.
    pub(super) fn states(&self, setting: Setting, cost: Cost) -> bool {
        self.gives(setting) || self.resident.contains(&cost)
    }

    /// The ranks that a sequence's tokens are dealt to.
    pub(super) fn token_ranks(&self) -> u32 {
        self.context_parallel.max(1)
    }

    /// The ranks that attention heads are dealt to. Those that share tokens hold the same heads.
    pub(super) fn head_ranks(&self) -> u32 {
        (self.tensor_parallel / self.token_ranks()).max(1)
    }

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
            (self.gives(Setting::Checkpoints), "checkpoints applies only to the llama-server engine"),
            (self.host_free_bytes != 0, "host_free_bytes applies only to the llama-server engine"),
        ])
    }
}

pub(super) fn first_fault<const N: usize>(faults: [(bool, &'static str); N]) -> Result<()> {
    faults.into_iter().find(|(found, _)| *found).map_or(Ok(()), |(_, message)| Err(Error::invalid(message)))
}
