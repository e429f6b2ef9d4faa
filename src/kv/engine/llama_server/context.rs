//! One `llama_context`: the model's, or its draft's.

use super::graph::Widths;
use super::settings::{self, TOO_MANY_BYTES};
use crate::error::Result;
use crate::kv::cache::Shapes;
use crate::kv::lists::Runs;
use crate::kv::llama_cpp::{Cells, Streams};
use crate::kv::storage::Reach;
use crate::kv::{Draft, ElementType, Inventory, KvQuery, LayerKind, LayerRun};

pub(super) struct Context {
    pub shapes: Shapes,
    pub widths: Widths,
    /// It has a kind of layer that this version of llama.cpp has no code for.
    pub is_foreign: bool,
    /// It is built as Qwen3.5 is: gated-delta layers beside ordinary attention.
    pub is_gated_delta: bool,
    /// It runs the model's prediction layers.
    pub is_mtp: bool,
    /// How many times a slot's recurrent state is held.
    states: u128,
}

impl Context {
    pub fn of_model(query: &KvQuery, runs: Runs) -> Result<Self> {
        let draft_tokens = u128::from(settings::draft_tokens(query));
        let rollback_tokens = if query.draft == Some(Draft::Mtp) { draft_tokens } else { 0 };
        Self::new(query, &query.inventory, runs, rollback_tokens)
    }

    /// A draft's cache is f16, whatever the model's is.
    pub fn of_draft(query: &KvQuery, runs: Runs) -> Result<Option<Self>> {
        let inventory = match query.draft {
            None => return Ok(None),
            Some(Draft::Mtp) => &query.inventory,
            Some(Draft::Model) => &query.draft_inventory,
        };
        let (k_type, v_type) = (ElementType::F16, ElementType::F16);
        let query = KvQuery { k_type, v_type, layer_begin: 0, layer_end: 0, ..query.clone() };
        let is_mtp = query.draft == Some(Draft::Mtp);
        Ok(Some(Self { is_mtp, ..Self::new(&query, inventory, runs, 0)? }))
    }

    fn new(query: &KvQuery, inventory: &Inventory, runs: Runs, rollback_tokens: u128) -> Result<Self> {
        let shapes = Shapes::new(query, &Cells::new(query, runs.iter())?, runs.iter())?;
        let widths = Widths::new(query, inventory, runs, rollback_tokens)?;
        let foreign_kinds = [LayerKind::Indexed, LayerKind::Compressed, LayerKind::Cross];
        let is_foreign = runs.iter().flatten().any(|run| foreign_kinds.contains(&run.kind));
        // A gated delta's state is square. Mamba's is not, and Kimi's lies beside a latent cache.
        let is_square_state = |run: LayerRun| {
            run.kind == LayerKind::State && run.state_width == 0 && run.k_head_size == run.v_head_size
        };
        let is_gated_delta = !shapes.has_latent && runs.iter().flatten().any(is_square_state);
        // MTP keeps a state for each draft token. Other drafts go back to one copy.
        let spare_states = rollback_tokens.max((settings::draft_tokens(query) != 0).into());
        Ok(Self { shapes, widths, is_foreign, is_gated_delta, is_mtp: false, states: 1 + spare_states })
    }

    pub fn has_state(&self) -> bool {
        self.shapes.iter().any(|shape| shape.reach == Reach::State)
    }

    pub fn cache_bytes(&self, streams: Streams) -> u128 {
        streams.bytes(&self.shapes, self.states).min(TOO_MANY_BYTES)
    }

    /// A copy of one slot at its longest, which in a shared pool is the whole pool.
    pub fn slot_bytes(&self, streams: Streams) -> u128 {
        self.copy_bytes(streams, streams.cells)
    }

    /// A copy of what a slot cannot roll back: its windows and states.
    pub fn checkpoint_bytes(&self, streams: Streams) -> u128 {
        self.copy_bytes(streams, 0)
    }

    fn copy_bytes(&self, streams: Streams, full_cells: u128) -> u128 {
        let bytes = self.shapes.bytes(|reach| match reach {
            Reach::All => full_cells,
            Reach::Window(size) | Reach::Chunk(size) => streams.window_cells(size),
            Reach::State => 1,
        });
        bytes.min(TOO_MANY_BYTES)
    }
}
