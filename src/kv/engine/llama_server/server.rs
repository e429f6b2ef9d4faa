//! The whole process: its contexts together, and where each cost falls.

use super::context::Context;
use super::prompts::Prompts;
use super::settings::{self, TOO_MANY_BYTES, shares_host};
use crate::error::Result;
use crate::kv::cache::{Allocator, Pool};
use crate::kv::fit::Server;
use crate::kv::ledger::Growth;
use crate::kv::llama_cpp::Streams;
use crate::kv::{Draft, Inventory, KvQuery, Setting, narrow};

const MIB: u128 = 1 << 20;
/// `--fit-target`: what llama.cpp leaves of a GPU.
const MARGIN_BYTES: u64 = 1024 << 20;

// What the process takes beside its buffers. docs/llama-server.md says which of these were measured.
const GPU_CONTEXT_BYTES: u128 = 640 * MIB;
const GPU_PROCESS_BYTES: u128 = 1024 * MIB;
const CPU_PROCESS_BYTES: u128 = 48 * MIB;
const TOKENIZER_BYTES_PER_TOKEN: u128 = 544;
const SAMPLER_BYTES_PER_TOKEN: u128 = 12;
const LOGIT_BYTES: u128 = 4;
const BOOKKEEPING_BYTES_PER_CELL: u128 = 256;
const BOOKKEEPING_BYTES_PER_NODE: u128 = 1700;

pub(super) struct LlamaServer<'a> {
    query: &'a KvQuery<'a>,
    model: &'a Context,
    draft: Option<&'a Context>,
}

impl<'a> LlamaServer<'a> {
    pub fn new(query: &'a KvQuery<'a>, model: &'a Context, draft: Option<&'a Context>) -> Self {
        Self { query, model, draft }
    }

    fn contexts(&self) -> impl Iterator<Item = &'a Context> {
        [self.model].into_iter().chain(self.draft)
    }

    pub fn sum(&self, bytes: impl Fn(&Context) -> u128) -> u128 {
        self.contexts().map(|context| bytes(context).min(TOO_MANY_BYTES)).sum()
    }

    pub fn any(&self, is_so: impl Fn(&Context) -> bool) -> bool {
        self.contexts().any(is_so)
    }

    /// Sums over the files that are loaded: the model, and a second model that drafts for it.
    fn sum_files(&self, bytes: impl Fn(&Inventory, &Context) -> u128) -> u128 {
        let second = self.draft.filter(|_| self.query.draft == Some(Draft::Model));
        bytes(&self.query.inventory, self.model)
            + second.map_or(0, |draft| bytes(&self.query.draft_inventory, draft))
    }

    /// The query, with the costs that do not depend on the load.
    pub fn ledger_query(&self) -> Result<KvQuery<'a>> {
        let mut query = self.query.clone();
        if !query.gives(Setting::Weights) {
            query.weights_bytes = narrow(self.sum_files(|file, context| self.weights_bytes(file, context)))?;
        }
        if !query.gives(Setting::Runtime) {
            let gpu_bytes = if query.on_cpu { 0 } else { GPU_CONTEXT_BYTES };
            let host_bytes = if shares_host(&query) { self.process_bytes() } else { 0 };
            query.runtime_bytes = narrow(gpu_bytes + host_bytes)?;
        }
        if !query.gives(Setting::Reserve) && !query.on_cpu {
            query.reserve_bytes = MARGIN_BYTES;
        }
        Ok(query)
    }

    fn weights_bytes(&self, file: &Inventory, context: &Context) -> u128 {
        // Qwen's hybrids load their prediction layers, used or not. Other models skip theirs.
        let prediction_bytes = if context.is_gated_delta { file.prediction_bytes } else { 0 };
        // The embedding stays on the host, so a GPU needs its own copy for a tied output. The CPU makes
        // one when it repacks a quantised matrix.
        let is_quantised = u128::from(file.tied_output_bytes)
            < 2 * u128::from(file.vocabulary_size) * u128::from(file.hidden_size);
        let tied_bytes = if !self.query.on_cpu || is_quantised { file.tied_output_bytes } else { 0 };
        let embedding_bytes = if shares_host(self.query) { file.embedding_bytes } else { 0 };
        let always = [file.layer_bytes, file.output_bytes, file.projector_bytes, file.other_bytes];
        always.into_iter().chain([prediction_bytes, tied_bytes, embedding_bytes]).map(u128::from).sum()
    }

    /// What the host holds beside a GPU with memory of its own, without copies of past prompts.
    pub fn host_bytes(&self, streams: Streams) -> u128 {
        let embedding_bytes = self.sum_files(|file, _| file.embedding_bytes.into());
        let input_bytes = self.sum(|context| context.widths.input_bytes(streams));
        embedding_bytes + input_bytes + self.process_bytes() + self.bookkeeping_bytes(streams)
    }

    /// Whether that host has room for the load, with the copies that the caller asked for. An unknown one has.
    pub fn host_holds(&self, tokens: u64, sequences: u64) -> bool {
        let Ok(streams) = settings::streams(self.query, tokens, sequences) else { return false };
        let bytes = self.host_bytes(streams) + self.prompts(streams).given_bytes();
        self.query.host_free_bytes == 0 || bytes <= self.query.host_free_bytes.into()
    }

    fn process_bytes(&self) -> u128 {
        let program_bytes = if self.query.on_cpu { CPU_PROCESS_BYTES } else { GPU_PROCESS_BYTES };
        program_bytes + self.sum_files(|_, context| context.widths.vocabulary * TOKENIZER_BYTES_PER_TOKEN)
    }

    fn bookkeeping_bytes(&self, streams: Streams) -> u128 {
        self.sum(|context| {
            let token_bytes =
                self.outputs(streams) * LOGIT_BYTES + streams.sequences * SAMPLER_BYTES_PER_TOKEN;
            // libllama sizes its graphs by the count of tensors, or for a gated delta by the micro-batch.
            let layers = context.widths.layers;
            let is_hybrid = context.has_state() || context.is_mtp;
            let nodes = if is_hybrid { (40 * streams.ubatch_tokens).max(512 * layers) } else { 128 * layers };
            context.widths.vocabulary * token_bytes
                + streams.cells * streams.count * BOOKKEEPING_BYTES_PER_CELL
                + nodes * BOOKKEEPING_BYTES_PER_NODE
        })
    }

    /// The tokens of one step whose logits are wanted: each slot's last, and its drafts.
    fn outputs(&self, streams: Streams) -> u128 {
        streams.sequences * (1 + u128::from(settings::draft_tokens(self.query)))
    }

    /// The tokens of one step whose logits are computed. MTP's graph skips none.
    fn logit_rows(&self, context: &Context, streams: Streams) -> u128 {
        let least = if context.is_mtp { streams.ubatch_tokens } else { 0 };
        self.outputs(streams).max(least)
    }

    pub fn prompts(&self, streams: Streams) -> Prompts {
        let slot_bytes = self.sum(|context| context.slot_bytes(streams));
        Prompts::new(self.query, streams, slot_bytes, self.checkpoint_bytes(streams))
    }

    /// 0 if the model needs none. A checkpoint can hold all of a draft's cache too.
    fn checkpoint_bytes(&self, streams: Streams) -> u128 {
        match self.model.checkpoint_bytes(streams) {
            0 => 0,
            own_bytes => own_bytes + self.draft.map_or(0, |draft| draft.slot_bytes(streams)),
        }
    }

    fn activations_bytes(&self, streams: Streams) -> u128 {
        self.sum(|context| {
            let widths = &context.widths;
            if self.query.on_cpu {
                let touched_bytes = widths.touched_bytes(streams, self.logit_rows(context, streams));
                let reserved_bytes =
                    if self.query.commit_limited { widths.reserved_bytes(streams) } else { 0 };
                return touched_bytes.max(reserved_bytes);
            }
            let input_bytes = if shares_host(self.query) { widths.input_bytes(streams) } else { 0 };
            widths.reserved_bytes(streams) + input_bytes
        })
    }

    fn growing_runtime_bytes(&self, streams: Streams) -> u128 {
        let scratch_bytes = self.sum(|context| {
            let widths = &context.widths;
            if self.query.on_cpu {
                return widths.cpu_scratch_bytes(streams, self.logit_rows(context, streams));
            }
            widths.gpu_scratch_bytes(streams)
        });
        scratch_bytes + if shares_host(self.query) { self.bookkeeping_bytes(streams) } else { 0 }
    }
}

impl Allocator for LlamaServer<'_> {
    fn needed_bytes(&self, tokens: u64, sequences: u64) -> u128 {
        match settings::streams(self.query, tokens, sequences) {
            Ok(streams) => self.sum(|context| context.cache_bytes(streams)),
            Err(_) => u128::MAX,
        }
    }

    /// The server takes the context that it is told, not what is left.
    fn pool(&self, _: u128, _: u64, _: u64) -> Option<Pool> {
        None
    }
}

impl Server for LlamaServer<'_> {
    fn growth(&self, tokens: u64, sequences: u64) -> Growth {
        let mut growth = Growth::default();
        let Ok(streams) = settings::streams(self.query, tokens, sequences) else { return growth };
        if !self.query.gives(Setting::Activations) {
            growth.activations_bytes = self.activations_bytes(streams);
        }
        if !self.query.gives(Setting::Runtime) {
            growth.runtime_bytes = self.growing_runtime_bytes(streams);
        }
        if shares_host(self.query) {
            growth.other_bytes = self.prompts(streams).given_bytes();
        }
        growth
    }
}
