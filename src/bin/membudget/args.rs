//! The command line.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use membudget::{Cost, Device, ElementType, FractionOf, HostQuery, Layout};

use crate::units::{parse_fraction, parse_size};

const AFTER_HELP: &str = "SIZE is bytes, or a number with a unit: 22.5GiB, 150MiB, 2000MB.
Exit status: 0 answered, 1 does not fit, 2 error.";

/// How much memory an inference engine can really take. With no command: this machine's host and GPUs.
#[derive(Parser)]
#[command(name = "membudget", version, after_help = AFTER_HELP)]
pub struct Cli {
    /// Print JSON, whose keys are the C field names
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Host memory that this process can allocate and keep, and why
    #[command(after_help = AFTER_HELP)]
    Host(HostArgs),
    /// Free memory on every GPU, or on one
    Gpu {
        /// One device: a CUDA ordinal, a UUID or a PCI address
        #[arg(long, value_name = "ORDINAL|UUID|PCI", value_parser = parse_device)]
        device: Option<Device>,
        /// Read proc/, sys/ and dev/ from this folder; the drivers stay the live ones
        #[arg(long, value_name = "DIR")]
        root: Option<PathBuf>,
    },
    /// What is left for a KV cache, and what fits in it
    #[command(after_help = AFTER_HELP)]
    Kv(Box<KvArgs>),
    /// Save the files that the probes read, for a bug report or a test
    Capture {
        /// A new or empty folder
        dir: PathBuf,
    },
}

#[derive(Args)]
pub struct HostArgs {
    /// Replay a capture instead of reading this machine
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Processes on this host that are about to allocate alike
    #[arg(long, value_name = "N", default_value = "1")]
    ranks: NonZeroU32,
    /// Memory to leave alone, for the whole host
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    reserve: Option<u64>,
    /// A limit that the kernel hides, on the outermost visible cgroup
    #[arg(long, value_name = "SIZE", value_parser = parse_nonzero_size)]
    limit: Option<u64>,
}

impl HostArgs {
    pub fn query(&self) -> HostQuery {
        let mut query = HostQuery::default();
        query.root.clone_from(&self.root);
        query.ranks = self.ranks.get();
        query.reserve_bytes = self.reserve.unwrap_or(0);
        query.limit_bytes = self.limit.unwrap_or(0);
        query
    }
}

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

/// clap's message without its usage and tips.
pub fn one_line(error: &clap::Error) -> String {
    let message = error.to_string();
    let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    cause.split_whitespace().collect::<Vec<_>>().join(" ").replace(char::is_control, "?")
}

fn named<T: Copy + Send + Sync + 'static>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find =
        move |text: String| all.iter().copied().find(|value| name(*value) == text).ok_or("unknown name");
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(find)
}

/// The library takes 0 for "not given", so it must not pass silently.
fn parse_nonzero_size(text: &str) -> Result<u64, &'static str> {
    parse_size(text).and_then(|size| if size == 0 { Err("it must be above 0") } else { Ok(size) })
}

fn parse_device(text: &str) -> Result<Device, std::convert::Infallible> {
    Ok(text.parse().map_or_else(|_| Device::Id(text.into()), Device::Ordinal))
}

fn parse_layers(text: &str) -> Result<(u32, u32), &'static str> {
    let range = text.split_once("..").and_then(|(from, to)| Some((from.parse().ok()?, to.parse().ok()?)));
    range.filter(|(from, to)| from < to).ok_or("expected FROM..TO with FROM below TO, such as 0..16")
}
