//! What SGLang makes of a model's layers: the cost of one entry in each of its pools.

use crate::error::Result;
use crate::kv::cache::Shapes;
use crate::kv::engine::card::{Card, Kind};
use crate::kv::engine::paged::is_gated_delta;
use crate::kv::storage::{Part, Parts, Reach, State, Storage, Usual};
use crate::kv::{Draft, ElementType, KvQuery, LayerKind, LayerRun, Lists};

/// On this rank.
#[derive(Clone, Copy, Default)]
pub(super) struct Cells {
    /// For each token of the full pool.
    pub full_bytes: u128,
    /// For each token of the window pool.
    pub window_bytes: u128,
    /// The widest window, or 0 without a window pool.
    pub window_tokens: u128,
    /// For each slot.
    pub state_bytes: u128,
    /// What a request holds to verify its drafts, if it can replay them and need not keep a state for each.
    pub replay_bytes: Option<u128>,
}

impl Cells {
    pub fn new(query: &KvQuery, lists: Lists, card: Card) -> Result<Self> {
        let rows = Rows {
            // A second pool needs full layers to be a fraction of.
            has_window_pool: lists.any(|run| matches!(run.kind, LayerKind::Full | LayerKind::Latent)),
            packs_sparse_rows: !card.is(Kind::Blackwell),
        };
        let shapes = Shapes::new(query, &rows, lists.runs.iter())?;
        let mut cells = Self::of(&shapes);
        cells.add_shared_layers(query, lists, &rows)?;
        if query.draft.is_some() && !leaves_draft_out(query, lists) {
            cells.add_draft(query, lists, &rows, &shapes)?;
        }
        if query.speculative_tokens != 0 && is_qwen_hybrid(lists) {
            cells.replay_bytes = Some(Shapes::new(query, &Replays, lists.runs.iter())?.bytes(|_| 1));
        }
        Ok(cells)
    }

    fn of(shapes: &Shapes) -> Self {
        let window = |reach| match reach {
            Reach::Window(tokens) | Reach::Chunk(tokens) => u128::from(tokens),
            Reach::All | Reach::State => 0,
        };
        Self {
            full_bytes: shapes.bytes(|reach| (reach == Reach::All).into()),
            window_bytes: shapes.bytes(|reach| window(reach).min(1)),
            window_tokens: shapes.iter().map(|shape| window(shape.reach)).max().unwrap_or(0),
            state_bytes: shapes.bytes(|reach| (reach == Reach::State).into()),
            replay_bytes: None,
        }
    }

    /// A layer that shares another's cache gets one all the same. Such layers continue the pattern of the
    /// model's first ones: windows, and then a full layer.
    fn add_shared_layers(&mut self, query: &KvQuery, lists: Lists, rows: &Rows) -> Result<()> {
        let first_of = |kind| lists.runs.iter().flatten().find(|run: &LayerRun| run.kind == kind);
        let (full, window) = (first_of(LayerKind::Full), first_of(LayerKind::Window));
        let period = window.map_or(1, |run| u64::from(run.layers) + 1);
        let (stage, mut begin) = (lists.stage(query)?, 0);
        for run in lists.runs.iter().flatten() {
            let end = begin + u64::from(run.layers);
            let held = begin.clamp(stage.begin, stage.end)..end.clamp(stage.begin, stage.end);
            begin = end;
            if run.kind == LayerKind::None && run.full_in_sglang {
                let full_layers = held.end / period - held.start / period;
                self.add_like(query, rows, full, full_layers)?;
                self.add_like(query, rows, window, held.end - held.start - full_layers)?;
            }
        }
        Ok(())
    }

    fn add_like(&mut self, query: &KvQuery, rows: &Rows, like: Option<LayerRun>, layers: u64) -> Result<()> {
        let Some(run) = like else { return Ok(()) };
        let bytes = rows.heads_bytes(&run, query)?.saturating_mul(layers.into());
        let is_whole = run.kind == LayerKind::Full || query.full_window || rows.takes_as_full(&run);
        let pool_bytes = if is_whole { &mut self.full_bytes } else { &mut self.window_bytes };
        *pool_bytes = pool_bytes.saturating_add(bytes);
        Ok(())
    }

    /// The draft's tokens are not dealt among context-parallel ranks, so each holds them all.
    fn add_draft(&mut self, query: &KvQuery, lists: Lists, rows: &Rows, model: &Shapes) -> Result<()> {
        let full_window = query.full_window || query.draft == Some(Draft::Model) || self.window_tokens == 0;
        let alone = KvQuery { context_parallel: 1, layer_end: 0, full_window, ..query.clone() };
        let shapes = Shapes::new(&alone, rows, lists.draft_runs.iter())?;
        let mut draft = Self::of(&shapes);
        if query.draft == Some(Draft::Model) {
            // It sets aside for each of a second model's layers what one of the first model's takes.
            let full_layers = |shapes: &Shapes| {
                shapes
                    .iter()
                    .filter(|shape| shape.reach == Reach::All)
                    .map(|shape| u128::from(shape.stage_layers))
                    .sum::<u128>()
            };
            let like_model =
                self.full_bytes.saturating_mul(full_layers(&shapes)).checked_div(full_layers(model));
            draft.full_bytes = draft.full_bytes.max(like_model.unwrap_or(0));
        }
        let copies = u128::from(query.token_ranks());
        self.full_bytes = self.full_bytes.saturating_add(draft.full_bytes.saturating_mul(copies));
        self.window_bytes = self.window_bytes.saturating_add(draft.window_bytes.saturating_mul(copies));
        self.state_bytes = self.state_bytes.saturating_add(draft.state_bytes);
        Ok(())
    }
}

/// Gated delta beside heads. Kimi's has latent layers beside it, and other kernels.
fn is_qwen_hybrid(lists: Lists) -> bool {
    lists.any(is_gated_delta) && !lists.any(|run| run.kind == LayerKind::Latent)
}

/// Qwen's configs count their prediction layers under a key that the pools do not read. Those layers' cache
/// then comes out of what the fraction leaves.
pub(super) fn leaves_draft_out(query: &KvQuery, lists: Lists) -> bool {
    query.draft == Some(Draft::Mtp) && is_qwen_hybrid(lists)
}

struct Rows {
    has_window_pool: bool,
    packs_sparse_rows: bool,
}

impl Storage for Rows {
    fn takes_as_full(&self, run: &LayerRun) -> bool {
        run.kind != LayerKind::None
            && (run.full_in_sglang || (run.window_tokens != 0 && !self.has_window_pool))
    }

    fn latent_bytes(&self, run: &LayerRun, query: &KvQuery) -> Result<u128> {
        if self.packs_sparse_rows {
            return Usual.latent_bytes(run, query);
        }
        query.k_type.row_bytes(u128::from(run.latent_size) + u128::from(run.rope_size))
    }

    fn state_bytes(&self, state: State, _: &KvQuery) -> Result<u128> {
        State { conv_type: ElementType::Bf16, state_type: ElementType::F32, ..state }.bytes()
    }
}

/// To replay a gated-delta layer, a step needs the convolution's input, and each head's key, value and gate.
struct Replays;

impl Storage for Replays {
    fn parts(&self, run: &LayerRun, query: &KvQuery) -> Result<Parts> {
        let mut parts = Parts::default();
        if let (true, [part, ..]) = (is_gated_delta(run), &mut parts) {
            let state = State::of(run, query)?;
            let steps = u128::from(query.speculative_tokens) + 1;
            let (key_size, value_size) = (u128::from(run.k_head_size), u128::from(run.v_head_size));
            let heads = state.elements / (key_size * value_size);
            let conv_bytes =
                state.conv_channels.saturating_mul(state.conv_steps + steps - 1).saturating_mul(2);
            let bytes = conv_bytes.saturating_add(heads * (key_size + value_size + 1) * steps * 4);
            *part = Part { reach: Reach::State, bytes, ..Part::default() };
        }
        Ok(parts)
    }
}
