//! The hugetlb controller's limits on the pool of huge pages.

use std::fmt::Write;

use arrayvec::ArrayString;

use super::cgroup::limit;
use crate::host::reading::HugePages;
use crate::system::cgroup::{Controller, Location, Version};
use crate::system::files::Files;

/// `None` if a limit may exist and cannot be read. That fails no call, since most callers have no use for the pool.
#[inline(never)]
pub(super) fn with_limits(files: &Files, mut pool: HugePages) -> Option<HugePages> {
    if pool.free_pages <= pool.reserved_pages {
        return Some(pool);
    }
    let mut location = Location::new(Controller::Hugetlb);
    location.find(files, false).ok().filter(|()| location.view.is_complete)?;
    pool.are_charged_as_memory = location.view.charges_huge_pages;
    let (max, usage) = match location.version() {
        Some(Version::V1) => ("limit_in_bytes", "usage_in_bytes"),
        _ => ("max", "current"),
    };
    for group in location.groups().skip(location.view.starts_at_root.into()) {
        let folder = location.folder(group);
        let limit = |kind| limit(files, folder.join(file_name(pool.page_bytes, kind, max).as_str())).ok();
        let limits = [limit("")?, limit("rsvd.")?];
        let Some(limit_bytes) = limits.into_iter().flatten().flatten().min() else { continue };
        // A page that is reserved and not yet touched will count against the first limit too.
        let usage = |kind| files.number(folder.join(file_name(pool.page_bytes, kind, usage).as_str())).ok();
        let room_bytes = limit_bytes.saturating_sub(usage("")?.max(usage("rsvd.")?)?);
        pool.cgroup_room_bytes = Some(room_bytes.min(pool.cgroup_room_bytes.unwrap_or(u64::MAX)));
    }
    Some(pool)
}

/// Such as `hugetlb.2MB.rsvd.max`.
fn file_name(page_bytes: u64, kind: &str, figure: &str) -> ArrayString<64> {
    let (shift, unit) = match page_bytes {
        0x4000_0000.. => (30, "GB"),
        0x10_0000.. => (20, "MB"),
        _ => (10, "KB"),
    };
    let mut name = ArrayString::new();
    let _ = write!(name, "hugetlb.{}{unit}.{kind}{figure}", page_bytes >> shift);
    name
}
