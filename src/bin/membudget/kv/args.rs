//! The arguments of `membudget kv`.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use clap::Args;
use membudget::{Cost, Device, ElementType, FractionOf, Layout};

use crate::gpu::parse_device;
use crate::units::{named, parse_fraction, parse_nonzero_size, parse_size};

#[derive(Args)]
pub struct KvArgs {
    /// A config.json, a model folder or a GGUF
    pub model: Option<PathBuf>,

    /// Free memory [default: the GPU's, or the host's where there is none]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Memory")]
    pub free: Option<u64>,
    /// The device's total, for a fraction of the total
    #[arg(long, value_name = "SIZE", value_parser = parse_nonzero_size, help_heading = "Memory")]
    pub total: Option<u64>,
    /// The GPU to read
    #[arg(long, value_name = "ORDINAL|UUID|PCI", value_parser = parse_device, conflicts_with = "free", help_heading = "Memory")]
    pub device: Option<Device>,
    /// The part to use, above 0 and up to 1
    #[arg(long, value_name = "F", value_parser = parse_fraction, default_value = "1", help_heading = "Memory")]
    pub fraction: u32,
    /// What the fraction is taken of
    #[arg(long, value_name = "WHAT", value_parser = named(FractionOf::ALL, FractionOf::name), default_value = "free", help_heading = "Memory")]
    pub fraction_of: FractionOf,
    /// Memory to leave alone
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Memory")]
    pub reserve: Option<u64>,

    /// This rank's weights [default: MODEL's, for one rank holding all layers]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Costs")]
    pub weights: Option<u64>,
    /// The activation peak, without graphs
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Costs")]
    pub activations: Option<u64>,
    /// The context, NCCL and libraries
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Costs")]
    pub runtime: Option<u64>,
    /// Any other cost
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Costs")]
    pub other: Option<u64>,
    /// What the graphs are expected to take
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Costs")]
    pub graphs_estimate: Option<u64>,
    /// What the graphs took; it replaces the estimate
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Costs")]
    pub graphs_measured: Option<u64>,
    /// The costs that the free figure already lacks
    #[arg(long, value_name = "COST,...", value_delimiter = ',', value_parser = named(Cost::ALL, Cost::name), help_heading = "Costs")]
    pub resident: Vec<Cost>,
    /// A pool that is already held and is being sized again
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Costs")]
    pub kv_held: Option<u64>,

    /// Tokens in each sequence
    #[arg(long, value_name = "N", requires = "model", help_heading = "Cache")]
    pub sequence_tokens: Option<NonZeroU64>,
    /// Sequences at once
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Cache")]
    pub sequences: NonZeroU64,
    /// The element type of keys and values
    #[arg(long, value_name = "T", value_parser = named(ElementType::ALL, ElementType::name), default_value = "f16", help_heading = "Cache")]
    pub kv_type: ElementType,
    /// The element type of keys, over --kv-type
    #[arg(long, value_name = "T", value_parser = named(ElementType::ALL, ElementType::name), hide_possible_values = true, help_heading = "Cache")]
    pub k_type: Option<ElementType>,
    /// The element type of values, over --kv-type
    #[arg(long, value_name = "T", value_parser = named(ElementType::ALL, ElementType::name), hide_possible_values = true, help_heading = "Cache")]
    pub v_type: Option<ElementType>,
    /// The tensor-parallel size
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Cache")]
    pub tensor_parallel: NonZeroU32,
    /// This pipeline stage's layers, without TO
    #[arg(long, value_name = "FROM..TO", value_parser = parse_layers, requires = "model", help_heading = "Cache")]
    pub layers: Option<(u32, u32)>,
    /// The allocator to describe
    #[arg(long, value_parser = named(Layout::ALL, Layout::name), default_value = "plain", help_heading = "Cache")]
    pub layout: Layout,
    /// Tokens in a block [default: 1 for plain, 16 for vllm]
    #[arg(long, value_name = "N", help_heading = "Cache")]
    pub block_tokens: Option<NonZeroU32>,
    /// Tokens in flight, which size a window [default: 512 for llama.cpp, 2048 for vllm]
    #[arg(long, value_name = "N", help_heading = "Cache")]
    pub batch_tokens: Option<NonZeroU32>,
    /// Store windows and chunks whole
    #[arg(long, help_heading = "Cache")]
    pub full_window: bool,
    /// llama.cpp: one stream for all sequences
    #[arg(long, help_heading = "Cache")]
    pub kv_unified: bool,
    /// llama.cpp: flash attention is off
    #[arg(long, help_heading = "Cache")]
    pub no_flash_attention: bool,
    /// vllm: prefix caching is off
    #[arg(long, help_heading = "Cache")]
    pub no_prefix_caching: bool,
}

fn parse_layers(text: &str) -> Result<(u32, u32), &'static str> {
    let range = text.split_once("..").and_then(|(from, to)| Some((from.parse().ok()?, to.parse().ok()?)));
    range.filter(|(from, to)| from < to).ok_or("expected FROM..TO with FROM below TO, such as 0..16")
}
