//! `mb_kv_budget`.

use super::guard::guard;
use super::layer::mb_layer_run;
use super::sized::{self, Out, growable};
use super::status::{mb_error, mb_status};
use super::{Known, check_bits, decode};
use crate::error::{Error, Result};
use crate::kv::{Cost, KvPlan, KvQuery, List, Lists, budget};
use crate::named::Coded;

/// `resident`: `free_bytes` already lacks the weights. Mapped, unlocked weights are never resident
/// against a host or unified reading, which counts them as cache.
pub const MB_COST_WEIGHTS: u32 = 0x1;
/// `resident`: `free_bytes` already lacks the activation peak.
pub const MB_COST_ACTIVATIONS: u32 = 0x2;
/// `resident`: `free_bytes` already lacks the runtime.
pub const MB_COST_RUNTIME: u32 = 0x4;
/// `resident`: `free_bytes` already lacks the graphs.
pub const MB_COST_GRAPHS: u32 = 0x8;
/// `resident`: `free_bytes` already lacks the other costs.
pub const MB_COST_OTHER: u32 = 0x10;

/// `fraction_of`: what was free before any cost, as SGLang does.
pub const MB_FRACTION_OF_FREE: u32 = 0;
/// `fraction_of`: the device's total, as vLLM does.
pub const MB_FRACTION_OF_TOTAL: u32 = 1;
/// `fraction_of`: what remains after the costs, as TensorRT-LLM does.
pub const MB_FRACTION_OF_REMAINDER: u32 = 2;

/// `layout`: each sequence is rounded up to whole blocks, and a window holds at most its size.
pub const MB_LAYOUT_PLAIN: u32 = 0;
/// `layout`: llama.cpp's cell padding, streams and window sizing.
pub const MB_LAYOUT_LLAMA_CPP: u32 = 1;
/// `layout`: vLLM's block pool with hybrid groups, and the one block that it sets aside.
pub const MB_LAYOUT_VLLM: u32 = 2;

/// `mb_kv_query.flags`: `graphs_measured_bytes` is present, and replaces the estimate even when 0.
pub const MB_KV_GRAPHS_MEASURED: u32 = 0x1;
/// `mb_kv_query.flags`: store windows and chunks whole, like full layers (llama.cpp's `swa_full`).
pub const MB_KV_FULL_WINDOW: u32 = 0x2;
/// `mb_kv_query.flags`, llama.cpp only: one stream for all sequences (its `kv_unified`).
pub const MB_KV_UNIFIED: u32 = 0x4;
/// `mb_kv_query.flags`, llama.cpp only: flash attention is off.
pub const MB_KV_NO_FLASH_ATTENTION: u32 = 0x8;
/// `mb_kv_query.flags`, vLLM only: prefix caching is off.
pub const MB_KV_NO_PREFIX_CACHING: u32 = 0x10;

/// `mb_kv_plan.known`: that field holds a figure.
pub const MB_KV_KNOWN_BYTES_PER_TOKEN: u64 = 0x1;
/// `mb_kv_plan.known`: that field holds a figure.
pub const MB_KV_KNOWN_NEEDED_BYTES: u64 = 0x2;
/// `mb_kv_plan.known`: that field holds a figure.
pub const MB_KV_KNOWN_MAX_SEQUENCE_TOKENS: u64 = 0x4;
/// `mb_kv_plan.known`: that field holds a figure.
pub const MB_KV_KNOWN_MAX_SEQUENCES: u64 = 0x8;
/// `mb_kv_plan.known`: that field holds a figure.
pub const MB_KV_KNOWN_BLOCKS: u64 = 0x10;
/// `mb_kv_plan.known`: that field holds a figure.
pub const MB_KV_KNOWN_BLOCK_TOKENS: u64 = 0x20;
/// `mb_kv_plan.known`: that field holds a figure.
pub const MB_KV_KNOWN_TOKENS: u64 = 0x40;

/// What to ask of `mb_kv_budget`. All figures are for one rank.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mb_kv_query {
    /// sizeof(mb_kv_query).
    pub struct_size: u32,
    /// `MB_KV_*` bits.
    pub flags: u32,
    /// Free memory now: a GPU's `free_bytes`, or the host's `share_bytes`.
    pub free_bytes: u64,
    /// The device's total. Needed for `MB_FRACTION_OF_TOTAL`.
    pub total_bytes: u64,
    /// The weights.
    pub weights_bytes: u64,
    /// The activation peak, without graphs.
    pub activations_bytes: u64,
    /// The context, NCCL and libraries.
    pub runtime_bytes: u64,
    /// What the graphs are expected to take.
    pub graphs_estimate_bytes: u64,
    /// What the graphs took. It needs `MB_KV_GRAPHS_MEASURED`.
    pub graphs_measured_bytes: u64,
    /// Any other cost.
    pub other_bytes: u64,
    /// A pool that the caller already holds and is sizing again.
    pub kv_held_bytes: u64,
    /// Memory to leave alone.
    pub reserve_bytes: u64,
    /// `MB_COST_*` bits: the costs that `free_bytes` already lacks, so that they are not taken off twice.
    pub resident: u32,
    /// The fraction to use, in parts per million. 0 means the whole.
    pub fraction_ppm: u32,
    /// An `MB_FRACTION_OF_*`.
    pub fraction_of: u32,
    /// An `MB_LAYOUT_*`.
    pub layout: u32,
    /// The model's layers in order. A draft model's are further runs. Without any, only the ledger is given.
    pub runs: *const mb_layer_run,
    /// How many runs: at most 4096, of at most 64 different shapes.
    pub run_count: u32,
    /// sizeof(mb_layer_run).
    pub run_stride: u32,
    /// Tokens in each sequence. 0 leaves what depends on it unknown.
    pub sequence_tokens: u64,
    /// Sequences at once. 0 means 1.
    pub sequences: u64,
    /// The `MB_TYPE_*` of keys, and of a latent cache.
    pub k_type: u32,
    /// The `MB_TYPE_*` of values.
    pub v_type: u32,
    /// This pipeline stage's first layer.
    pub layer_begin: u32,
    /// The layer after this stage's last. 0 means the end of the model.
    pub layer_end: u32,
    /// The tensor-parallel size. Heads are split, and copied once ranks outnumber them. 0 means 1.
    pub tensor_parallel: u32,
    /// Tokens in a block. 0 means 1 for plain and 16 for vLLM. llama.cpp takes none.
    pub block_tokens: u32,
    /// Tokens in flight, which size a window: llama.cpp's ubatch (0 means 512), or all of vLLM's
    /// batches together (0 means 2048). Plain does not depend on it.
    pub batch_tokens: u32,
    /// Must be 0.
    pub padding: u32,
}
growable!(mb_kv_query, 168);

/// The answer of `mb_kv_budget`.
///
/// The five costs + `reserve_bytes` + `kv_bytes` + `unused_bytes` = `start_bytes` + `overdraft_bytes`.
/// Each maximum fits, and one more does not; an unbounded one is UINT64_MAX.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mb_kv_plan {
    /// sizeof(mb_kv_plan), set by the caller.
    pub struct_size: u32,
    /// 1 if there is no shortfall.
    pub fits: u32,
    /// `MB_WARN_*` bits.
    pub warnings: u64,
    /// `MB_KV_KNOWN_*` bits.
    pub known: u64,
    /// What is left for the KV cache.
    pub kv_bytes: u64,
    /// Free memory, plus the resident costs, plus the pool already held.
    pub start_bytes: u64,
    /// The part of the start that the fraction allows.
    pub allowance_bytes: u64,
    /// The weights.
    pub weights_bytes: u64,
    /// The activation peak.
    pub activations_bytes: u64,
    /// The runtime.
    pub runtime_bytes: u64,
    /// The graphs, once: the measurement if there is one, else the estimate.
    pub graphs_bytes: u64,
    /// Other costs.
    pub other_bytes: u64,
    /// The reserve.
    pub reserve_bytes: u64,
    /// The start less the allowance.
    pub unused_bytes: u64,
    /// How far the costs and the reserve exceed the allowance.
    pub overdraft_bytes: u64,
    /// How much more allowance the costs, the reserve and the cache asked for would need.
    pub shortfall_bytes: u64,
    /// With runs: what one more token costs while every layer is still growing.
    pub bytes_per_token: u64,
    /// With `sequence_tokens`: the smallest `kv_bytes` that holds the sequences asked for.
    pub needed_bytes: u64,
    /// With runs: the longest length at which `sequences` fit. It can pass the trained context length.
    pub max_sequence_tokens: u64,
    /// With `sequence_tokens`: the most sequences of that length that fit.
    pub max_sequences: u64,
    /// Where the layout has one pool: its blocks.
    pub blocks: u64,
    /// Where the layout has one pool: tokens in a block. vLLM enlarges it for recurrent state.
    pub block_tokens: u64,
    /// Where the layout has one pool: its tokens. For vLLM's hybrids, as vLLM logs it, which needs
    /// `sequence_tokens`.
    pub tokens: u64,
}
growable!(mb_kv_plan, 176);

/// Divides a memory reading among a model's costs, and says what fits in the rest. It is pure
/// arithmetic, with no heap. "Does not fit" is `MB_OK` with a shortfall.
///
///   start     = free_bytes + resident costs + kv_held_bytes
///   allowance = f x start                        MB_FRACTION_OF_FREE
///             | f x total_bytes                  MB_FRACTION_OF_TOTAL
///             | costs + f x (start - costs)      MB_FRACTION_OF_REMAINDER
///               and never more than the start
///   kv_bytes  = allowance - costs - reserve_bytes, or 0
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_kv_budget(
    query: *const mb_kv_query,
    out: *mut mb_kv_plan,
    error: *mut mb_error,
) -> mb_status {
    // SAFETY: the header asks the caller for valid pointers, and `runs` for `run_count` strides.
    unsafe {
        guard(error, || {
            let (query, out) = (sized::read(query)?, Out::new(out)?);
            let stride = match (query.run_count, query.runs.is_null()) {
                (0, _) => 0,
                (_, true) => return Err(Error::invalid("run_count is set, but runs is NULL")),
                _ => sized::checked_size::<mb_layer_run>("run_stride", query.run_stride)?,
            };
            let run = |at| {
                sized::read_bytes::<mb_layer_run>(query.runs.byte_add(at * stride).cast(), stride)?.convert()
            };
            let mut resident = [Cost::Weights; Cost::ALL.len()];
            let runs = List::Converted(query.run_count as usize, &run);
            let lists = Lists { runs, draft_runs: List::Slice(&[]), layer_weights: List::Slice(&[]) };
            let plan = budget(&convert(&query, &mut resident)?, lists)?;
            out.write(&plan.into());
            Ok(())
        })
    }
}

/// `mb_kv_budget`, for `dlsym`.
pub type mb_kv_budget_fn =
    unsafe extern "C" fn(query: *const mb_kv_query, out: *mut mb_kv_plan, error: *mut mb_error) -> mb_status;

const _: mb_kv_budget_fn = mb_kv_budget;

fn convert<'a>(query: &mb_kv_query, resident: &'a mut [Cost]) -> Result<KvQuery<'a>> {
    let flags = MB_KV_GRAPHS_MEASURED
        | MB_KV_FULL_WINDOW
        | MB_KV_UNIFIED
        | MB_KV_NO_FLASH_ATTENTION
        | MB_KV_NO_PREFIX_CACHING;
    check_bits("flags", query.flags, flags)?;
    check_bits(
        "resident",
        query.resident,
        MB_COST_WEIGHTS | MB_COST_ACTIVATIONS | MB_COST_RUNTIME | MB_COST_GRAPHS | MB_COST_OTHER,
    )?;
    check_bits("padding", query.padding, 0)?;
    let has = |flag| query.flags & flag != 0;
    if query.graphs_measured_bytes != 0 && !has(MB_KV_GRAPHS_MEASURED) {
        return Err(Error::invalid("graphs_measured_bytes is set, but flags lacks MB_KV_GRAPHS_MEASURED"));
    }
    let costs = Cost::ALL.iter().filter(|cost| query.resident & cost.code() != 0);
    resident.iter_mut().zip(costs).for_each(|(slot, cost)| *slot = *cost);
    Ok(KvQuery {
        free_bytes: query.free_bytes,
        total_bytes: query.total_bytes,
        weights_bytes: query.weights_bytes,
        activations_bytes: query.activations_bytes,
        runtime_bytes: query.runtime_bytes,
        graphs_estimate_bytes: query.graphs_estimate_bytes,
        graphs_measured_bytes: has(MB_KV_GRAPHS_MEASURED).then_some(query.graphs_measured_bytes),
        other_bytes: query.other_bytes,
        resident: resident.get(..query.resident.count_ones() as usize).unwrap_or_default(),
        kv_held_bytes: query.kv_held_bytes,
        reserve_bytes: query.reserve_bytes,
        fraction_ppm: query.fraction_ppm,
        fraction_of: decode(query.fraction_of, "fraction_of is unknown")?,
        runs: &[],
        layout: decode(query.layout, "layout is unknown")?,
        k_type: decode(query.k_type, "k_type is unknown")?,
        v_type: decode(query.v_type, "v_type is unknown")?,
        sequence_tokens: query.sequence_tokens,
        sequences: query.sequences,
        tensor_parallel: query.tensor_parallel,
        layer_begin: query.layer_begin,
        layer_end: query.layer_end,
        block_tokens: query.block_tokens,
        batch_tokens: query.batch_tokens,
        full_window: has(MB_KV_FULL_WINDOW),
        kv_unified: has(MB_KV_UNIFIED),
        no_flash_attention: has(MB_KV_NO_FLASH_ATTENTION),
        no_prefix_caching: has(MB_KV_NO_PREFIX_CACHING),
        ..KvQuery::default()
    })
}

impl From<KvPlan> for mb_kv_plan {
    fn from(plan: KvPlan) -> Self {
        let mut known = Known::default();
        Self {
            struct_size: 0,
            fits: plan.fits.into(),
            warnings: plan.warnings.0,
            kv_bytes: plan.kv_bytes,
            start_bytes: plan.start_bytes,
            allowance_bytes: plan.allowance_bytes,
            weights_bytes: plan.weights_bytes,
            activations_bytes: plan.activations_bytes,
            runtime_bytes: plan.runtime_bytes,
            graphs_bytes: plan.graphs_bytes,
            other_bytes: plan.other_bytes,
            reserve_bytes: plan.reserve_bytes,
            unused_bytes: plan.unused_bytes,
            overdraft_bytes: plan.overdraft_bytes,
            shortfall_bytes: plan.shortfall_bytes,
            bytes_per_token: known.take(MB_KV_KNOWN_BYTES_PER_TOKEN, plan.bytes_per_token),
            needed_bytes: known.take(MB_KV_KNOWN_NEEDED_BYTES, plan.needed_bytes),
            max_sequence_tokens: known.take(MB_KV_KNOWN_MAX_SEQUENCE_TOKENS, plan.max_sequence_tokens),
            max_sequences: known.take(MB_KV_KNOWN_MAX_SEQUENCES, plan.max_sequences),
            blocks: known.take(MB_KV_KNOWN_BLOCKS, plan.blocks),
            block_tokens: known.take(MB_KV_KNOWN_BLOCK_TOKENS, plan.block_tokens),
            tokens: known.take(MB_KV_KNOWN_TOKENS, plan.tokens),
            known: known.0,
        }
    }
}
