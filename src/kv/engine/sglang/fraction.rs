//! SGLang's default `mem_fraction_static`: the card, less what it expects activations and graphs to take.

use super::pools::default_requests;
use crate::error::Result;
use crate::kv::cache::or_default;
use crate::kv::engine::card::Card;
use crate::kv::{KvQuery, LayerKind, LayerRun, Lists};

/// An unknown card is taken for the smallest that it can be, which loses the largest part.
fn total_mib(query: &KvQuery, card: Card) -> u128 {
    card.total_mib.unwrap_or(query.free_bytes >> 20).max(1).into()
}

/// The card's default prefill chunk, and the largest batch that it keeps a graph for.
fn card_defaults(query: &KvQuery, card: Card) -> (u128, u128) {
    let few_ranks = query.tensor_parallel < 4;
    match total_mib(query, card) >> 10 {
        ..20 => (2048, 8),
        20..60 => (4096, if few_ranks { 128 } else { 160 }),
        60..160 => (8192, if few_ranks { 256 } else { 512 }),
        _ => (16_384, 512),
    }
}

pub(super) fn chunk_tokens(query: &KvQuery, card: Card) -> u128 {
    or_default(query.batch_tokens, card_defaults(query, card).0)
}

pub(super) fn default_ppm(query: &KvQuery, lists: Lists, card: Card, has_encoder: bool) -> Result<u32> {
    let (total_mib, chunk_tokens) = (total_mib(query, card), chunk_tokens(query, card));
    let has_limit = query.sequences > default_requests(query);
    let graph_requests = if has_limit { query.sequences.into() } else { card_defaults(query, card).1 };
    let is_latent = lists.any(|run| run.kind == LayerKind::Latent);
    let prefill_graphs_mib = if query.context_parallel > 1 || (is_latent && lists.any(LayerRun::has_state)) {
        0
    } else if is_latent {
        1536
    } else {
        8 * prefill_graphs(chunk_tokens)
    };
    let ranks = u128::from(query.tensor_parallel.max(1)) * u128::from(lists.stage(query)?.count());
    let mut kept_mib =
        512 + chunk_tokens.max(2048) * 3 / 2 + 128 * ranks + 2 * graph_requests + prefill_graphs_mib;
    if total_mib > 60 << 10 {
        kept_mib = kept_mib.max(10 << 10);
    }
    let thousandths = (total_mib.saturating_sub(kept_mib) * 1000 + total_mib / 2) / total_mib;
    // An image encoder lowers it by 0 to 24%, by sizes that the inventory does not have.
    let scale = if has_encoder { 760 } else { 1000 };
    Ok((thousandths * scale).max(1) as u32)
}

/// It captures a graph for each of a ladder of lengths, whose steps widen.
fn prefill_graphs(chunk_tokens: u128) -> u128 {
    let ladder = [
        (0, 32, 4),
        (32, 256, 16),
        (256, 512, 32),
        (512, 1024, 64),
        (1024, 4096, 256),
        (4096, u128::MAX, 512),
    ];
    ladder.into_iter().map(|(from, to, step)| chunk_tokens.min(to).saturating_sub(from) / step).sum()
}
