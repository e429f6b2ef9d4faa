//! `/proc/meminfo`, and its counterpart for each NUMA node.

use crate::error::{Error, Result};
use crate::host::reading::{Cache, Memory};
use crate::system::files::Files;
use crate::system::table::{sum, values};

pub(super) const PATH: &str = "/proc/meminfo";

pub(super) struct Meminfo {
    pub memory: Memory,
    /// CommitLimit and Committed_AS.
    pub commit: Option<(u64, u64)>,
}

pub(super) fn read(files: &Files) -> Result<Meminfo> {
    files.parse(PATH, parse)?.ok_or_else(|| files.missing(PATH))
}

#[rustfmt::skip]
pub(super) fn parse(text: &str) -> Result<Meminfo> {
    let [
        total, free, available, active, inactive, dirty, writeback, slab,
        cached, buffers, shmem, node_file, swap_cached, commit_limit, committed,
    ] = values(text, [
        "MemTotal", "MemFree", "MemAvailable", "Active(file)", "Inactive(file)", "Dirty", "Writeback", "SReclaimable",
        "Cached", "Buffers", "Shmem", "FilePages", "SwapCached", "CommitLimit", "Committed_AS",
    ])?;
    // A node has one figure for what the machine splits into Cached, Buffers and SwapCached.
    let file = cached.map(|_| sum([cached, buffers]));
    let file = file.or(node_file.map(|file| file.saturating_sub(swap_cached.unwrap_or(0))));
    let memory = Memory {
        total_bytes: total.ok_or_else(|| Error::unreadable("no MemTotal"))?,
        free_bytes: free.or(available).ok_or_else(|| Error::unreadable("no MemFree"))?,
        available_bytes: available,
        cache: Cache {
            listed_bytes: sum([active, inactive]),
            file_bytes: file.map(|file| file.saturating_sub(shmem.unwrap_or(0))),
            dirty_bytes: sum([dirty, writeback]),
            slab_bytes: slab.unwrap_or(0),
        },
    };
    Ok(Meminfo { memory, commit: commit_limit.zip(committed) })
}
