//! What one layer costs on one rank. An engine that stores something in its own way overrides that rule.

use super::{ElementType, KvQuery, LayerKind, LayerRun};
use crate::error::{Error, Result};

/// How many of a sequence's tokens a layer keeps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Reach {
    #[default]
    All,
    Window(u32),
    Chunk(u32),
    /// None: its bytes are for each sequence.
    State,
}

/// What a layer's bytes are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    Heads,
    Latent,
    State,
}

/// One of the things that a layer keeps. A part of 0 bytes is absent.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Part {
    pub reach: Reach,
    pub role: Role,
    /// For each token, or for each sequence if the reach is a state's.
    pub bytes: u128,
}

pub(super) type Parts = [Part; 6];

/// A sequence's state in one layer, on one rank.
#[derive(Debug, Clone, Copy)]
pub(super) struct State {
    pub conv_channels: u128,
    /// The past inputs that the convolution keeps: one fewer than its kernel's width.
    pub conv_steps: u128,
    /// The recurrent state's.
    pub elements: u128,
    pub conv_type: ElementType,
    pub state_type: ElementType,
}

impl State {
    pub fn of(run: &LayerRun, query: &KvQuery) -> Result<Self> {
        let ranks = query.tensor_parallel.max(1);
        let (groups, size, values) = if run.state_width == 0 {
            let values = heads_on_rank(run.state_heads, "state heads", ranks)? * u128::from(run.v_head_size);
            (run.kv_heads, run.k_head_size, values)
        } else {
            let values = run.state_width.div_ceil(ranks);
            (run.state_groups, run.state_size, values.into())
        };
        let keys =
            if groups == 0 { 0 } else { heads_on_rank(groups, "state groups", ranks)? * u128::from(size) };
        Ok(Self {
            conv_channels: 2 * keys + values,
            conv_steps: run.conv_kernel.saturating_sub(1).into(),
            elements: values * u128::from(size),
            conv_type: run.conv_type,
            state_type: run.state_type,
        })
    }

    pub fn bytes(&self) -> Result<u128> {
        let conv_bytes = self.conv_type.row_bytes(self.conv_channels.saturating_mul(self.conv_steps))?;
        Ok(conv_bytes.saturating_add(self.state_type.row_bytes(self.elements)?))
    }
}

/// An engine's rules for storing a layer. The defaults are those of the plain layout.
pub(super) trait Storage {
    /// Whether the engine ignores the run's window, or stores a latent layer's heads.
    fn takes_as_full(&self, _run: &LayerRun) -> bool {
        false
    }

    /// One token's K and V. It is also asked of a layer that keeps nothing but is taken as full.
    fn heads_bytes(&self, run: &LayerRun, query: &KvQuery) -> Result<u128> {
        let k_bytes = query.k_type.row_bytes(row_elements(run, run.k_head_size, query)?)?;
        Ok(k_bytes + query.v_type.row_bytes(row_elements(run, run.v_head_size, query)?)?)
    }

    /// One latent row, without the indexer's.
    fn latent_bytes(&self, run: &LayerRun, query: &KvQuery) -> Result<u128> {
        let (latent, rope) = (u128::from(run.latent_size), u128::from(run.rope_size));
        // DeepSeek's sparse kernels keep the rotary part in 16 bits.
        match (query.k_type, run.kind) {
            (ElementType::Fp8, LayerKind::Latent) if run.is_sparse() => Ok(scaled_fp8(latent) + rope * 2),
            // A scale of one byte for each 64 elements, padded to 8 bytes.
            (ElementType::Fp8, LayerKind::Compressed) => {
                Ok(latent + latent.div_ceil(64).next_multiple_of(8) + rope * 2)
            }
            (other, _) => other.row_bytes(latent + rope),
        }
    }

    /// One row of a sparse-attention indexer.
    fn indexer_bytes(&self, run: &LayerRun, _query: &KvQuery) -> Result<u128> {
        let elements = u128::from(run.indexer_size);
        Ok(if run.kind == LayerKind::Indexed { elements * 2 } else { scaled_fp8(elements) })
    }

    /// One sequence's state.
    fn state_bytes(&self, state: State, _query: &KvQuery) -> Result<u128> {
        state.bytes()
    }

    /// All that one of a layer's caches keeps.
    fn parts(&self, run: &LayerRun, query: &KvQuery) -> Result<Parts> {
        usual_parts(self, run, query)
    }
}

/// The rules' defaults.
pub(super) struct Usual;

impl Storage for Usual {}

/// What each token adds, what compressed tokens add, and what each sequence holds whatever its length.
pub(super) fn usual_parts<S: Storage + ?Sized>(
    storage: &S,
    run: &LayerRun,
    query: &KvQuery,
) -> Result<Parts> {
    let as_full = storage.takes_as_full(run);
    let reach = match run.kind {
        _ if query.full_window || as_full => Reach::All,
        LayerKind::Window | LayerKind::Compressed => Reach::Window(run.window_tokens),
        LayerKind::Chunk => Reach::Chunk(run.window_tokens),
        _ => Reach::All,
    };
    let indexer_bytes = storage.indexer_bytes(run, query)?;
    let compress_tokens = u128::from(run.compress_tokens.max(1));
    let indexer_share = indexer_bytes.div_ceil(compress_tokens);
    let (role, token_bytes) = match run.kind {
        LayerKind::Latent if !as_full => (Role::Latent, storage.latent_bytes(run, query)? + indexer_share),
        LayerKind::Compressed => (Role::Latent, storage.latent_bytes(run, query)?),
        LayerKind::State | LayerKind::Cross => (Role::Heads, 0),
        LayerKind::None if !as_full => (Role::Heads, 0),
        _ => (Role::Heads, storage.heads_bytes(run, query)? + indexer_share),
    };

    let mut sequence_bytes = u128::from(run.extra_bytes_per_sequence);
    if run.has_state() {
        sequence_bytes = sequence_bytes.saturating_add(storage.state_bytes(State::of(run, query)?, query)?);
    }
    if run.kind == LayerKind::Cross {
        let image_bytes = storage.heads_bytes(run, query)?.saturating_mul(run.image_tokens.into());
        sequence_bytes = sequence_bytes.saturating_add(image_bytes);
    }
    let compresses = run.kind == LayerKind::Compressed && run.compress_tokens != 0;
    let row_bytes = if compresses { token_bytes + indexer_bytes } else { 0 };
    let compressed_bytes = row_bytes.div_ceil(compress_tokens);
    sequence_bytes = sequence_bytes.saturating_add(compressor_bytes(run));
    Ok([
        Part { reach, role, bytes: token_bytes + u128::from(run.extra_bytes_per_token) },
        Part { reach: Reach::All, role: Role::Latent, bytes: compressed_bytes },
        Part { reach: Reach::State, role: Role::State, bytes: sequence_bytes },
        Part::default(),
        Part::default(),
        Part::default(),
    ])
}

/// A compressor holds a value and a score, in f32, for each token of the row that it is making.
fn compressor_bytes(run: &LayerRun) -> u128 {
    let [latent, rope, indexer] = [run.latent_size, run.rope_size, run.indexer_size].map(u128::from);
    let elements = match run.kind {
        // Beside an indexer the rows overlap, which doubles both the tokens and their width.
        LayerKind::Compressed if indexer != 0 => 4 * (latent + rope + indexer),
        LayerKind::Compressed => latent + rope,
        _ => indexer,
    };
    u128::from(run.compress_tokens) * elements * 2 * 4
}

/// fp8 with an f32 scale for each 128 elements.
fn scaled_fp8(elements: u128) -> u128 {
    elements + elements.div_ceil(128) * 4
}

/// A K or V row on one rank, for heads of `head_size`.
pub(super) fn row_elements(run: &LayerRun, head_size: u32, query: &KvQuery) -> Result<u128> {
    Ok(heads_on_rank(run.kv_heads, "KV heads", query.head_ranks())? * u128::from(head_size))
}

/// Heads are split among ranks, and copied once there are more ranks than heads.
fn heads_on_rank(heads: u32, name: &'static str, ranks: u32) -> Result<u128> {
    if !heads.is_multiple_of(ranks) && !ranks.is_multiple_of(heads) {
        let values = [heads.into(), name.into(), ranks.into()];
        return Err(Error::invalid_with("{} {} do not divide among {} ranks", values));
    }
    Ok((heads / ranks).max(1).into())
}
