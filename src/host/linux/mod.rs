//! Reads a Linux machine. Only `syscalls` needs Linux, so a capture replays on any OS.

mod cgroup;
mod discovery;
mod machine;
mod meminfo;
mod mountinfo;
mod numa;
mod process;
mod syscalls;

use super::reading::{Commit, Level, Reading};
use crate::error::{Error, Result};
use crate::system::files::Files;
use crate::system::table;
use machine::Machine;

const ARC_STATS: &str = "/proc/spl/kstat/zfs/arcstats";

/// `caller_limit` asks for what the query's `limit_bytes` has to be paired with.
pub(crate) fn read(files: &Files, caller_limit: bool) -> Result<Reading> {
    let meminfo = meminfo::read(files)?;
    let machine = Machine::find(files)?;
    let mut slurm_bytes = None;
    let mut cgroups = cgroup::read(files, caller_limit, |levels| {
        if !levels.iter().any(Level::is_limited) {
            slurm_bytes = process::slurm_limit_bytes(files)?;
        }
        Ok(slurm_bytes.is_some())
    })?;
    (cgroups.stat_lag_bytes, cgroups.huge_page_bytes) = (machine.stat_lag_bytes, machine.huge_page_bytes);
    let unpaired = caller_limit || slurm_bytes.is_some();
    Ok(Reading {
        memory: meminfo.memory,
        arc_bytes: if machine.has_zfs { arc_bytes(files)? } else { 0 },
        cgroups,
        slurm_bytes,
        nodes: if machine.has_several_nodes { numa::read(files)? } else { Vec::new() },
        commit: strict_commit(files, meminfo.commit)?,
        counters: process::rlimits(files)?,
        process_bytes: if unpaired { process::status(files)?.private_bytes } else { 0 },
    })
}

fn strict_commit(files: &Files, counters: Option<(u64, u64)>) -> Result<Option<Commit>> {
    if files.number("/proc/sys/vm/overcommit_memory")? != Some(2) {
        return Ok(None);
    }
    let (limit_bytes, committed_bytes) = counters
        .ok_or_else(|| files.blame(meminfo::PATH, Error::unreadable("no CommitLimit or Committed_AS")))?;
    let kilobytes = |path| Ok::<_, Error>(files.number(path)?.unwrap_or(0).saturating_mul(1024));
    Ok(Some(Commit {
        limit_bytes,
        committed_bytes,
        admin_reserve_bytes: kilobytes("/proc/sys/vm/admin_reserve_kbytes")?,
        user_reserve_bytes: kilobytes("/proc/sys/vm/user_reserve_kbytes")?,
        address_space_bytes: process::status(files)?.address_space_bytes,
    }))
}

fn arc_bytes(files: &Files) -> Result<u64> {
    Ok(match table::read(files, ARC_STATS, ["size", "c_min"])? {
        [Some(size), Some(floor)] => size.saturating_sub(floor),
        _ => 0,
    })
}
