//! The `dmem` cgroup controller, which limits each region of device memory. Drivers' counters ignore it.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::GpuLimit;
use super::identity::{Identity, Pci};
use super::reading::{Bound, Limits};
use crate::error::{Error, Result};
use crate::memory;
use crate::system::cgroup::{is_unified_lost, unified_folders};
use crate::system::files::{Files, number};
use crate::warning::Warning;

/// Set once the outermost visible cgroup is seen to lack the controller, as every kernel before 6.14 does.
static IS_ABSENT: AtomicBool = AtomicBool::new(false);

pub(super) fn read(files: &Files, device: &Identity, limits: &mut Limits) -> Result<()> {
    let Some(pci) = device.pci else { return Ok(()) };
    if files.is_direct() && IS_ABSENT.load(Relaxed) {
        return Ok(());
    }
    let folders = unified_folders(files)?;
    let is_lost = is_unified_lost(files)?;
    limits.warnings = limits.warnings.with(Warning::CgroupNotFound, is_lost);
    if files.is_direct() && !is_lost && !is_offered(files, folders.first().map(AsRef::as_ref)) {
        IS_ABSENT.store(true, Relaxed);
        return Ok(());
    }
    let (mut has_hidden_parent, mut is_limited) = (false, false);
    for (depth, folder) in folders.iter().enumerate() {
        for (region, limit_bytes) in regions(files, &folder.join("dmem.max"), pci)? {
            // The true root has no such file.
            has_hidden_parent |= depth == 0;
            let Some(limit_bytes) = limit_bytes else { continue };
            let room_bytes = limit_bytes.saturating_sub(usage_bytes(files, folder, pci, &region)?);
            let bound = Bound { kind: GpuLimit::Dmem, room_bytes, limit_bytes: Some(limit_bytes) };
            memory::push(&mut limits.bounds, bound)?;
            is_limited = true;
        }
    }
    limits.warnings = limits.warnings.with(Warning::LimitMayBeHidden, has_hidden_parent && !is_limited);
    Ok(())
}

pub(super) fn touch_files(files: &Files) {
    for folder in unified_folders(files).unwrap_or_default() {
        for name in ["dmem.max", "dmem.current"] {
            let _ = files.parse(folder.join(name), |_| Ok(()));
        }
    }
}

fn is_offered(files: &Files, outermost: Option<&Path>) -> bool {
    let Some(folder) = outermost else { return false };
    let names_it = |text: &str| Ok(text.split_whitespace().any(|name| name == "dmem"));
    files.parse(folder.join("cgroup.controllers"), names_it) != Ok(Some(false))
}

fn usage_bytes(files: &Files, folder: &Path, pci: Pci, region: &str) -> Result<u64> {
    let path = folder.join("dmem.current");
    let usage = regions(files, &path, pci)?.into_iter().find(|(name, _)| name == region);
    let missing = || files.blame(&path, Error::unreadable("it has no usage for a region that has a limit"));
    usage.and_then(|(_, bytes)| bytes).ok_or_else(missing)
}

/// A device's lines, such as `drm/0000:03:00.0/vram 1024` and `nvidia/00000000:02:00.0/vidmem max`.
fn regions(files: &Files, path: &Path, pci: Pci) -> Result<Vec<(String, Option<u64>)>> {
    let parse = |text: &str| {
        let mut found = Vec::new();
        for line in text.lines() {
            let (name, value) = line.split_once(' ').unwrap_or((line, ""));
            let mut parts = name.split('/').skip(1);
            let is_ours = parts.next().and_then(Pci::parse) == Some(pci);
            let region =
                parts.next().filter(|region| region.starts_with("vram") || region.starts_with("vidmem"));
            if let Some(region) = region.filter(|region| is_ours && region.len() < 32) {
                let bytes = if value.trim() == "max" { None } else { Some(number(value)?) };
                memory::push(&mut found, (region.to_owned(), bytes))?;
            }
        }
        Ok(found)
    };
    Ok(files.parse(path, parse)?.unwrap_or_default())
}
