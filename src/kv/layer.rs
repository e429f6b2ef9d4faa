//! Layer runs, and what one layer costs on one rank.

use super::query::first_fault;
use super::{ElementType, KvQuery, Layout};
use crate::error::{Error, Result};
use crate::named::named_enum;

named_enum! {
    /// What a layer keeps between tokens.
    #[derive(Default)]
    LayerKind {
        /// K and V for every token.
        #[default]
        Full = 0, "full";
        /// K and V for a sliding window of `window_tokens`.
        Window = 1, "window";
        /// K and V for the current chunk of `window_tokens`.
        Chunk = 2, "chunk";
        /// One latent row a token (MLA), whole on every rank.
        Latent = 3, "latent";
        /// A fixed state for each sequence: gated delta or Mamba-2.
        State = 4, "state";
        /// Nothing of its own: it shares another layer's cache, or has no attention.
        None = 5, "none";
    }
}

/// Consecutive layers that are alike. Sizes are in elements, for the whole model, not one rank.
/// Fields that the kind does not use must be 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LayerRun {
    /// What these layers keep.
    pub kind: LayerKind,
    /// How many layers.
    pub layers: u32,
    /// KV heads. For a state: key heads, or Mamba-2's groups.
    pub kv_heads: u32,
    /// A head's K size. For Mamba-2: the state size.
    pub k_head_size: u32,
    /// A head's V size.
    pub v_head_size: u32,
    /// The window or chunk.
    pub window_tokens: u32,
    /// Latent: the compressed part of a row.
    pub latent_size: u32,
    /// Latent: the rotary part of a row.
    pub rope_size: u32,
    /// Latent: the sparse-attention indexer's row, if any.
    pub indexer_size: u32,
    /// State: value heads.
    pub state_heads: u32,
    /// State: the convolution's kernel width.
    pub conv_kernel: u32,
    /// State: the convolution's element type. llama.cpp uses f32 regardless.
    pub conv_type: ElementType,
    /// State: the recurrent state's element type. llama.cpp uses f32 regardless.
    pub state_type: ElementType,
    /// llama.cpp takes these layers for full ones. It then ignores a window or chunk, and without
    /// flash attention gives a V row even to a layer that keeps nothing.
    pub full_in_llama_cpp: bool,
    /// Raw bytes for each token and layer on one rank, for what has no kind yet. They follow a window.
    pub extra_bytes_per_token: u64,
    /// Raw bytes for each sequence and layer on one rank.
    pub extra_bytes_per_sequence: u64,
}

impl LayerRun {
    fn is_attention(&self) -> bool {
        matches!(self.kind, LayerKind::Full | LayerKind::Window | LayerKind::Chunk)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (state, latent) = (self.kind == LayerKind::State, self.kind == LayerKind::Latent);
        let windowed = matches!(self.kind, LayerKind::Window | LayerKind::Chunk);
        let heads = [self.kv_heads, self.k_head_size, self.v_head_size];
        let has_heads = self.is_attention() || state;
        let state_types = (self.conv_type, self.state_type) != Default::default();
        first_fault([
            (self.layers == 0, "layers is 0"),
            (has_heads && heads.contains(&0), "this kind needs kv_heads, k_head_size and v_head_size"),
            (!has_heads && heads != [0; 3], "this kind has no kv_heads, k_head_size or v_head_size"),
            (windowed && self.window_tokens == 0, "a window or chunk needs window_tokens"),
            (!windowed && self.window_tokens != 0, "only a window or chunk has window_tokens"),
            (
                self.full_in_llama_cpp && !windowed && self.kind != LayerKind::None,
                "only a window, a chunk or a layer that keeps nothing can be full_in_llama_cpp",
            ),
            (latent && self.latent_size == 0, "a latent layer needs latent_size"),
            (
                !latent && [self.latent_size, self.rope_size, self.indexer_size] != [0; 3],
                "only a latent layer has latent_size, rope_size or indexer_size",
            ),
            (state && self.state_heads == 0, "a state layer needs state_heads"),
            (
                !state && (self.state_heads != 0 || self.conv_kernel != 0 || state_types),
                "only a state layer has state_heads, conv_kernel, conv_type or state_type",
            ),
        ])
    }

    pub(super) fn v_elements(&self, query: &KvQuery) -> Result<u128> {
        if !self.is_attention() {
            return Ok(0);
        }
        Ok(heads_on_rank(self.kv_heads, query)? * u128::from(self.v_head_size))
    }

    /// What a token adds. A V row takes at least `least_v_elements`.
    pub(super) fn token_bytes(&self, query: &KvQuery, least_v_elements: u128) -> Result<u128> {
        let own = match self.kind {
            LayerKind::Full | LayerKind::Window | LayerKind::Chunk => {
                let k_elements = heads_on_rank(self.kv_heads, query)? * u128::from(self.k_head_size);
                let v_elements = self.v_elements(query)?.max(least_v_elements);
                query.k_type.row_bytes(k_elements)? + query.v_type.row_bytes(v_elements)?
            }
            LayerKind::Latent => self.latent_bytes(query)?,
            LayerKind::None if self.full_in_llama_cpp => query.v_type.row_bytes(least_v_elements)?,
            LayerKind::State | LayerKind::None => 0,
        };
        Ok(own + u128::from(self.extra_bytes_per_token))
    }

    fn latent_bytes(&self, query: &KvQuery) -> Result<u128> {
        let [latent, rope, indexer] = [self.latent_size, self.rope_size, self.indexer_size].map(u128::from);
        if indexer == 0 || query.layout == Layout::LlamaCpp {
            return Ok(query.k_type.row_bytes(latent + rope)? + query.k_type.row_bytes(indexer)?);
        }
        // DeepSeek's sparse kernels keep fp8 with an f32 scale for each 128, and the rotary part in 16 bits.
        let scaled_fp8 = |elements: u128| elements + elements.div_ceil(128) * 4;
        let row = match query.k_type {
            ElementType::Fp8 => scaled_fp8(latent) + rope * 2,
            other => other.row_bytes(latent + rope)?,
        };
        Ok(row + scaled_fp8(indexer))
    }

    /// What a sequence holds whatever its length.
    pub(super) fn sequence_bytes(&self, query: &KvQuery) -> Result<u128> {
        let extra = u128::from(self.extra_bytes_per_sequence);
        if self.kind != LayerKind::State {
            return Ok(extra);
        }
        let keys = heads_on_rank(self.kv_heads, query)? * u128::from(self.k_head_size);
        let values = heads_on_rank(self.state_heads, query)? * u128::from(self.v_head_size);
        let conv = (2 * keys + values) * u128::from(self.conv_kernel.saturating_sub(1));
        let stored = |own| if query.layout == Layout::LlamaCpp { ElementType::F32 } else { own };
        let state = stored(self.state_type).row_bytes(values * u128::from(self.k_head_size))?;
        Ok(stored(self.conv_type).row_bytes(conv)? + state + extra)
    }
}

/// Heads are split among ranks, and copied once there are more ranks than heads.
fn heads_on_rank(heads: u32, query: &KvQuery) -> Result<u128> {
    let ranks = query.tensor_parallel.max(1);
    if !heads.is_multiple_of(ranks) && !ranks.is_multiple_of(heads) {
        return Err(Error::invalid("the heads do not divide evenly among tensor_parallel ranks"));
    }
    Ok((heads / ranks).max(1).into())
}
