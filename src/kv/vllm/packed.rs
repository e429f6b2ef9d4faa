//! vLLM's groups for compressed attention (DeepSeek V4). Pages keep their own sizes and lie side by side
//! in a block, which is as wide as the widest group.

use super::{Bucket, Groups};
use crate::error::Result;
use crate::kv::cache::{Shape, Shapes};
use crate::kv::storage::{Part, Parts, Reach, Role, Storage};
use crate::kv::{ElementType, KvQuery, LayerKind, LayerRun, Lists};

const BLOCK_TOKENS: u128 = 256;
const WINDOW_BLOCK_TOKENS: u128 = 64;
/// A compressor with an indexer keeps two overlapping rows of 4 tokens.
const OVERLAPPING_TOKENS: u32 = 8;

/// Whether the layer is one of those that vLLM has these pages for.
pub(super) fn has_pages(run: &LayerRun) -> bool {
    let has_usual_ratio = matches!((run.compress_tokens, run.indexer_size), (0 | 128, 0) | (4, 1..));
    let has_extras = run.extra_bytes_per_token != 0 || run.extra_bytes_per_sequence != 0 || run.has_state();
    run.kind == LayerKind::Compressed && has_usual_ratio && !has_extras
}

/// A storage whose parts are whole pages, and not one token's bytes.
struct Pages;

impl Storage for Pages {
    fn parts(&self, run: &LayerRun, query: &KvQuery) -> Result<Parts> {
        // The kernels' strides.
        let alignment = if query.k_type == ElementType::Fp8 { 576 } else { 512 };
        let page = |reach, role, row_bytes: u128, tokens_in_row: u32| {
            let rows = block_tokens(reach, role).checked_div(tokens_in_row.into()).unwrap_or(0);
            Part { reach, role, bytes: (rows * row_bytes).next_multiple_of(alignment) }
        };
        let (row_bytes, indexer_bytes) = (self.latent_bytes(run, query)?, self.indexer_bytes(run, query)?);
        // A compressor's state is paged like a window. It has a value and a score for each token, in f32.
        let overlap = if run.indexer_size == 0 { 1 } else { 2 };
        let state = |width: u128| {
            let window = Reach::Window(overlap * run.compress_tokens);
            page(window, Role::State, u128::from(overlap) * width * 2 * 4, run.compress_tokens.min(1))
        };
        Ok([
            page(Reach::Window(run.window_tokens), Role::Latent, row_bytes, 1),
            page(Reach::All, Role::Latent, row_bytes, run.compress_tokens),
            page(Reach::All, Role::Latent, indexer_bytes, run.compress_tokens),
            state(u128::from(run.latent_size) + u128::from(run.rope_size)),
            state(run.indexer_size.into()),
            Part::default(),
        ])
    }
}

fn block_tokens(reach: Reach, role: Role) -> u128 {
    match (reach, role) {
        (Reach::Window(OVERLAPPING_TOKENS), Role::State) => 4,
        (_, Role::State) => 8,
        (Reach::All, _) => BLOCK_TOKENS,
        _ => WINDOW_BLOCK_TOKENS,
    }
}

pub(super) fn groups(query: &KvQuery, lists: Lists) -> Result<Groups> {
    let pages = lists.shapes(query, &Pages)?;
    let mut groups = Groups::new(BLOCK_TOKENS);
    for &Shape { reach, role, model_layers, stage_layers, .. } in pages.of_model() {
        groups.add(Bucket {
            reach,
            block_tokens: block_tokens(reach, role),
            model_layers,
            stage_layers,
            groups: 1,
        });
    }
    let depth = group_depth(&pages, &groups);
    for bucket in groups.buckets.iter_mut().filter(|bucket| bucket.model_layers > 0) {
        if let (Some(repeats), Some(depth)) = (repeats(&pages, bucket), depth) {
            bucket.groups = repeats.div_ceil(depth);
        }
    }
    let group_bytes = |bucket: &Bucket| {
        let bytes =
            |page: &Shape| u128::from(page.bytes) * u128::from(page.stage_layers.div_ceil(bucket.groups));
        pages_of(&pages, bucket).map(bytes).sum::<u128>()
    };
    groups.block_bytes = groups.buckets().map(group_bytes).max().unwrap_or(0);
    Ok(groups)
}

fn pages_of<'a>(pages: &'a Shapes, bucket: &Bucket) -> impl Iterator<Item = &'a Shape> + use<'a> {
    let key = (bucket.reach, bucket.block_tokens);
    pages.of_model().filter(move |page| (page.reach, block_tokens(page.reach, page.role)) == key)
}

/// How many pages of each size the bucket has, if it has as many of each. Other buckets stay whole.
fn repeats(pages: &Shapes, bucket: &Bucket) -> Option<u64> {
    let count = pages_of(pages, bucket).next()?.model_layers;
    pages_of(pages, bucket).all(|page| page.model_layers == count).then_some(count)
}

/// The repeats in a group: the number that pads least, and cuts no bucket of several page sizes.
fn group_depth(pages: &Shapes, groups: &Groups) -> Option<u64> {
    /// It bounds the search, far above any model's layers.
    const MOST_TRIED: usize = 1024;
    let mixed = groups.buckets().filter(|bucket| pages_of(pages, bucket).count() > 1);
    let least = mixed.filter_map(|bucket| repeats(pages, bucket)).max()?;
    let counts = groups.buckets().filter_map(|bucket| repeats(pages, bucket));
    let padding = |depth: u64| counts.clone().map(|count| count.next_multiple_of(depth) - count).sum::<u64>();
    let depths = (least..=counts.clone().max()?).take(MOST_TRIED);
    depths.min_by_key(|depth| (padding(*depth), std::cmp::Reverse(*depth)))
}
