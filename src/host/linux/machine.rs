//! The machine's fixed shape, read once. No lock is taken, so a fork at any moment is safe.

use once_cell::race::OnceBox;

use super::{numa, syscalls};
use crate::error::Result;
use crate::system::files::Files;
use crate::system::table;

#[derive(Clone, Copy)]
pub(super) struct Machine {
    pub has_several_nodes: bool,
    pub has_zfs: bool,
    pub stat_lag_bytes: u64,
    pub huge_page_bytes: u64,
}

impl Machine {
    pub fn find(files: &Files) -> Result<Self> {
        static KEPT: OnceBox<Machine> = OnceBox::new();
        if files.is_direct() {
            KEPT.get_or_try_init(|| Self::read(files).map(Box::new)).copied()
        } else {
            Self::read(files)
        }
    }

    fn read(files: &Files) -> Result<Self> {
        let cpus = files.parse("/sys/devices/system/cpu/online", table::list)?.unwrap_or_default().len();
        Ok(Self {
            has_several_nodes: numa::nodes(files, "possible")?.is_none_or(|nodes| nodes.len() > 1),
            has_zfs: files.exists(super::ARC_STATS),
            huge_page_bytes: huge_page_bytes(files)?,
            // Each CPU holds back up to 64 pages of changes.
            stat_lag_bytes: page_bytes(files)?.saturating_mul(64 * cpus as u64),
        })
    }
}

fn page_bytes(files: &Files) -> Result<u64> {
    const SMAPS: &str = "/proc/self/smaps";
    if files.is_replay() {
        let [size] = table::read(files, SMAPS, ["KernelPageSize"])?;
        return Ok(size.unwrap_or(4096));
    }
    let size = syscalls::page_bytes();
    files.keep(SMAPS, format!("KernelPageSize: {} kB\n", size / 1024).as_bytes());
    Ok(size)
}

fn huge_page_bytes(files: &Files) -> Result<u64> {
    const FOLDER: &str = "/sys/kernel/mm/transparent_hugepage";
    let are_on = files.parse(format!("{FOLDER}/enabled"), |modes| Ok(!modes.contains("[never]")))?;
    Ok(if are_on == Some(true) {
        files.number(format!("{FOLDER}/hpage_pmd_size"))?.unwrap_or(2 << 20)
    } else {
        0
    })
}
