//! The plain layout: each sequence in whole blocks, and a window no larger than it must be.

use super::KvQuery;
use super::cache::{Allocator, Pool, Shapes, or_default};
use super::fit::Server;
use super::storage::Reach;

pub(super) struct Plain<'a> {
    shapes: &'a Shapes,
    block_tokens: u128,
    /// A state, and one for each draft token to go back to.
    states: u128,
    token_ranks: u64,
}

impl<'a> Plain<'a> {
    pub fn new(query: &KvQuery, shapes: &'a Shapes) -> Self {
        Self {
            shapes,
            block_tokens: or_default(query.block_tokens, 1),
            states: 1 + u128::from(query.speculative_tokens),
            token_ranks: query.token_ranks().into(),
        }
    }
}

impl Allocator for Plain<'_> {
    fn needed_bytes(&self, tokens: u64, sequences: u64) -> u128 {
        let in_blocks = |tokens: u64| u128::from(tokens).next_multiple_of(self.block_tokens);
        let one = self.shapes.bytes(|reach| match reach {
            Reach::All => in_blocks(tokens.div_ceil(self.token_ranks)),
            Reach::Window(size) | Reach::Chunk(size) => in_blocks(tokens.min(size.into())),
            Reach::State => self.states,
        });
        one.saturating_mul(sequences.into())
    }

    fn pool(&self, kv_bytes: u128, _: u64, _: u64) -> Option<Pool> {
        let pool = self.shapes.even_pool(kv_bytes, self.block_tokens)?;
        Some(Pool { tokens: pool.tokens.map(|tokens| tokens * u128::from(self.token_ranks)), ..pool })
    }
}

impl Server for Plain<'_> {}
