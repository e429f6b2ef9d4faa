//! llama.cpp's layout: streams of cells, padded to 256.

use super::KvQuery;
use super::cache::{Allocator, Pool, Reach, Shapes, or_default};

const PADDING_CELLS: u128 = 256;

pub(super) struct LlamaCpp<'a> {
    shapes: &'a Shapes,
    ubatch_tokens: u128,
    unified: bool,
}

impl<'a> LlamaCpp<'a> {
    pub fn new(query: &KvQuery, shapes: &'a Shapes) -> Self {
        Self { shapes, ubatch_tokens: or_default(query.batch_tokens, 512), unified: query.kv_unified }
    }
}

impl Allocator for LlamaCpp<'_> {
    fn needed_bytes(&self, tokens: u64, sequences: u64) -> u128 {
        let (tokens, sequences) = (u128::from(tokens), u128::from(sequences));
        let (streams, sharing) = if self.unified { (1, sequences) } else { (sequences, 1) };
        let cells = (tokens * sharing).next_multiple_of(PADDING_CELLS);
        let ubatch = self.ubatch_tokens.min(tokens * sequences);
        self.shapes.bytes(|reach| match reach {
            Reach::All => cells.saturating_mul(streams),
            Reach::Window(size) | Reach::Chunk(size) => {
                cells.min(u128::from(size) * sharing + ubatch).next_multiple_of(PADDING_CELLS) * streams
            }
            Reach::State => sequences,
        })
    }

    fn pool(&self, kv_bytes: u128, _: u64, sequences: u64) -> Option<Pool> {
        self.shapes.even_pool(kv_bytes, PADDING_CELLS).filter(|_| self.unified || sequences == 1)
    }
}
