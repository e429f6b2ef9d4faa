//! llama.cpp's layout: streams of cells, padded to 256.

use super::cache::{Allocator, Pool, Shapes, each_run, or_default};
use super::fit::Server;
use super::storage::{Reach, State, Storage, row_elements};
use super::{ElementType, KvQuery, LayerKind, LayerRun};
use crate::error::Result;

const PADDING_CELLS: u128 = 256;

/// How llama.cpp stores a layer.
pub(super) struct Cells {
    /// Without flash attention it transposes V, and gives every layer the widest row.
    least_v_elements: u128,
}

impl Cells {
    pub fn new(query: &KvQuery, runs: impl ExactSizeIterator<Item = Result<LayerRun>>) -> Result<Self> {
        let mut least_v_elements = 0;
        each_run(runs, |run| {
            let has_v = run.is_attention() || (run.kind == LayerKind::Latent && run.full_in_llama_cpp);
            if has_v && query.no_flash_attention {
                least_v_elements = least_v_elements.max(row_elements(run, run.v_head_size, query)?);
            }
            Ok(())
        })?;
        Ok(Self { least_v_elements })
    }
}

impl Storage for Cells {
    fn takes_as_full(&self, run: &LayerRun) -> bool {
        run.full_in_llama_cpp
    }

    fn heads_bytes(&self, run: &LayerRun, query: &KvQuery) -> Result<u128> {
        let k_elements = row_elements(run, run.k_head_size, query)?;
        let v_elements = row_elements(run, run.v_head_size, query)?.max(self.least_v_elements);
        Ok(query.k_type.row_bytes(k_elements)? + query.v_type.row_bytes(v_elements)?)
    }

    fn latent_bytes(&self, run: &LayerRun, query: &KvQuery) -> Result<u128> {
        query.k_type.row_bytes(u128::from(run.latent_size) + u128::from(run.rope_size))
    }

    fn indexer_bytes(&self, run: &LayerRun, query: &KvQuery) -> Result<u128> {
        query.k_type.row_bytes(run.indexer_size.into())
    }

    fn state_bytes(&self, state: State, _: &KvQuery) -> Result<u128> {
        State { conv_type: ElementType::F32, state_type: ElementType::F32, ..state }.bytes()
    }
}

/// How a context divides its cells among its sequences.
#[derive(Clone, Copy)]
pub(super) struct Streams {
    pub count: u128,
    /// In each stream.
    pub cells: u128,
    pub sequences: u128,
    pub ubatch_tokens: u128,
}

impl Streams {
    /// `context_tokens` is for all the sequences together, as llama.cpp's `n_ctx` is.
    pub fn new(query: &KvQuery, context_tokens: u128, sequences: u128, unified: bool) -> Self {
        let count = if unified { 1 } else { sequences.max(1) };
        let cells = (context_tokens / count).next_multiple_of(PADDING_CELLS);
        let ubatch_tokens = or_default(query.batch_tokens, 512).min(context_tokens);
        Self { count, cells, sequences, ubatch_tokens }
    }

    /// A stream's cells in a layer with a window or chunk of this size.
    pub fn window_cells(self, size: u32) -> u128 {
        let held = u128::from(size) * (self.sequences / self.count) + self.ubatch_tokens;
        self.cells.min(held).next_multiple_of(PADDING_CELLS)
    }

    /// The cache, if each sequence's state is held `states` times.
    pub fn bytes(self, shapes: &Shapes, states: u128) -> u128 {
        shapes.bytes(|reach| match reach {
            Reach::All => self.cells.saturating_mul(self.count),
            Reach::Window(size) | Reach::Chunk(size) => self.window_cells(size).saturating_mul(self.count),
            Reach::State => self.sequences * states,
        })
    }
}

pub(super) struct LlamaCpp<'a> {
    query: &'a KvQuery<'a>,
    shapes: &'a Shapes,
}

impl<'a> LlamaCpp<'a> {
    pub fn new(query: &'a KvQuery<'a>, shapes: &'a Shapes) -> Self {
        Self { query, shapes }
    }
}

impl Allocator for LlamaCpp<'_> {
    fn needed_bytes(&self, tokens: u64, sequences: u64) -> u128 {
        let context_tokens = u128::from(tokens) * u128::from(sequences);
        let streams = Streams::new(self.query, context_tokens, sequences.into(), self.query.kv_unified);
        // A sequence's state, and one for each draft token to go back to.
        streams.bytes(self.shapes, 1 + u128::from(self.query.speculative_tokens))
    }

    fn pool(&self, kv_bytes: u128, _: u64, sequences: u64) -> Option<Pool> {
        self.shapes.even_pool(kv_bytes, PADDING_CELLS).filter(|_| self.query.kv_unified || sequences == 1)
    }
}

impl Server for LlamaCpp<'_> {}
