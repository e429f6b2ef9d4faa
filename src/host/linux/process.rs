//! What belongs to the process itself: its size, rlimits and cpuset.

use arrayvec::ArrayVec;

use super::syscalls::{self, Rlimit};
use crate::error::{Error, Result};
use crate::host::Limit;
use crate::host::reading::Counter;
use crate::system::files::{Files, number, text_of};
use crate::system::records::Form;
use crate::system::set::Set;
use crate::system::table::Table;

pub(super) struct Status {
    pub address_space_bytes: u64,
    pub data_bytes: u64,
    pub private_bytes: u64,
}

pub(super) fn status(files: &Files) -> Result<Status> {
    match scan_status(files, &mut |_| Ok(()))? {
        [Some(address_space_bytes), Some(data_bytes), private] => {
            Ok(Status { address_space_bytes, data_bytes, private_bytes: private.unwrap_or(data_bytes) })
        }
        _ => Err(files.blame("/proc/self/status", Error::unreadable("no VmSize or VmData"))),
    }
}

/// The nodes that the process's cpuset allows.
pub(super) fn allowed_nodes(files: &Files) -> Result<Option<Set>> {
    let mut allowed = None;
    scan_status(files, &mut |list| Set::parse(list).map(|nodes| allowed = Some(nodes)))?;
    Ok(allowed)
}

/// Both readers use the same lines, so that a capture holds them all.
#[inline(never)]
fn scan_status(files: &Files, take_nodes: &mut dyn FnMut(&str) -> Result<()>) -> Result<[Option<u64>; 3]> {
    let mut sizes = [None; 3];
    let mut table = Table::new(&["VmSize", "VmData", "RssAnon"], &mut sizes);
    files.scan(&files.own("status"), Form::FILTERED, &mut [0; 4096], &mut |line| match line
        .strip_prefix(b"Mems_allowed_list:")
    {
        Some(list) => take_nodes(text_of(list)).map(|()| true),
        None => table.pick(line),
    })?;
    Ok(sizes)
}

/// Resident pages of files and shared memory. They only explain an answer, so a failure counts as none.
pub(super) fn mapped_bytes(files: &Files, page_bytes: u64) -> u64 {
    let third = |sizes: &str| number(sizes.split(' ').nth(2).unwrap_or_default());
    let pages =
        files.value(files.own("statm"), Form::TEXT.minor(), third).ok().and_then(|found| found.read());
    pages.unwrap_or(0).saturating_mul(page_bytes)
}

pub(super) fn rlimits(files: &Files) -> Result<ArrayVec<Counter, 2>> {
    let [[address_space, _], [data, data_hard]] =
        if files.is_direct() { syscalls::rlimits() } else { rlimits_from_file(files)? };
    // For Valgrind's sake the kernel takes a soft data limit of 0 to mean the hard one.
    let data = if data == Some(0) { data_hard } else { data };
    if address_space.or(data).is_none() {
        return Ok(ArrayVec::new());
    }
    let status = status(files)?;
    let limits = [
        (Limit::RlimitAs, address_space, status.address_space_bytes),
        (Limit::RlimitData, data, status.data_bytes),
    ];
    let counter = |(kind, limit, usage_bytes): (_, Option<u64>, _)| {
        Some(Counter { kind, limit_bytes: limit?, usage_bytes })
    };
    Ok(limits.into_iter().filter_map(counter).collect())
}

#[inline(never)]
fn rlimits_from_file(files: &Files) -> Result<[Rlimit; 2]> {
    let mut limits = [[None; 2]; 2];
    files.scan(&"/proc/self/limits", Form::FILTERED, &mut [0; 2048], &mut |line| {
        let mut rows = ["Max address space", "Max data size"].into_iter().zip(&mut limits);
        let found = rows.find_map(|(name, limit)| Some((line.strip_prefix(name.as_bytes())?, limit)));
        let Some((row, limit)) = found else { return Ok(false) };
        for (value, slot) in text_of(row).split_whitespace().zip(limit) {
            *slot = if value == "unlimited" { None } else { Some(number(value)?) };
        }
        Ok(true)
    })?;
    Ok(limits)
}
