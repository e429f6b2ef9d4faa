//! The NUMA nodes that the process may use.

use std::fmt::Write;

use arrayvec::ArrayString;

use super::{meminfo, process, syscalls};
use crate::error::Result;
use crate::host::reading::Nodes;
use crate::system::files::{Files, Found, number, text_of};
use crate::system::path::Place;
use crate::system::records::Form;
use crate::system::set::Set;

pub(super) const NODES: Place = Place::new("/sys/devices/system/node");
const NUMA_MAPS: &str = "/proc/self/numa_maps";

/// Nothing where the process can use all memory alike, which `/proc/meminfo` describes better.
/// The policy of the mapping at `address`, if it has one, wins over the thread's.
#[inline(never)]
pub(super) fn read(files: &Files, address: Option<usize>) -> Result<Nodes> {
    let mut nodes = Nodes::default();
    let (with_memory, normal) = match Set::read(files, NODES.join("has_memory"), Form::TEXT.minor())? {
        Found::Read(with_memory) if with_memory.count() > 1 => {
            (with_memory, Set::read(files, NODES.join("has_normal_memory"), Form::TEXT)?.read())
        }
        Found::Refused => nodes_from_zones(files)?,
        _ => return Ok(nodes),
    };
    // Docker's default seccomp profile refuses the system call.
    let allowed = match files.is_direct().then(syscalls::allowed_nodes).flatten() {
        Some(allowed) => Some(allowed),
        None => process::allowed_nodes(files)?,
    };
    let bound = bound_nodes(files, address)?;
    let holds = |set: &Option<Set>, node| set.as_ref().is_none_or(|set| set.contains(node));
    let is_ordinary = |node| holds(&normal, node) && holds(&allowed, node) && holds(&bound, node);
    if with_memory.count() <= 1 || with_memory.iter().all(is_ordinary) {
        return Ok(nodes);
    }
    // The kernel ignores a policy that the cpuset rules out.
    let is_bound = with_memory.iter().any(|node| holds(&allowed, node) && holds(&bound, node));
    for node in
        with_memory.iter().filter(|node| holds(&allowed, *node) && (!is_bound || holds(&bound, *node)))
    {
        let mut name = ArrayString::<32>::new();
        let _ = write!(name, "node{node}/meminfo");
        let found = meminfo::read_from(files, NODES.join(name.as_str()))?;
        let sum = if holds(&normal, node) { &mut nodes.normal } else { &mut nodes.movable_only };
        *sum = Some(sum.map_or(found.memory, |sum| sum.plus(found.memory)));
        if let Some(pages) = found.free_huge_pages {
            nodes.free_huge_pages = Some(pages.saturating_add(nodes.free_huge_pages.unwrap_or(0)));
        }
    }
    Ok(nodes)
}

/// For a sandbox that refuses sysfs: the nodes with memory and with normal memory, from lines such as
/// `Node 0, zone Normal ...`.
fn nodes_from_zones(files: &Files) -> Result<(Set, Option<Set>)> {
    let (mut with_memory, mut normal) = (Set::EMPTY, Set::EMPTY);
    files.scan(&"/proc/buddyinfo", Form::STREAMED, &mut [0; 1024], &mut |line| {
        let mut words = text_of(line).split_ascii_whitespace();
        let (Some(node), Some(zone)) = (words.nth(1), words.nth(1)) else { return Ok(false) };
        let node = number(node.trim_end_matches(','))? as usize;
        with_memory.insert(node);
        if zone != "Movable" {
            normal.insert(node);
        }
        Ok(true)
    })?;
    Ok((with_memory, Some(normal)))
}

/// The nodes of an `MPOL_BIND` policy. A capture keeps them in the form of a `numa_maps` line.
fn bound_nodes(files: &Files, address: Option<usize>) -> Result<Option<Set>> {
    if files.is_replay() {
        let (mut bound, mut is_first) = (None, true);
        files.scan(&NUMA_MAPS, Form::TEXT, &mut [0; 4096], &mut |line| {
            let policy = text_of(line).split_whitespace().nth(1).and_then(|policy| policy.split_once(':'));
            if std::mem::take(&mut is_first)
                && let Some((_, list)) = policy.filter(|(mode, _)| mode.starts_with("bind"))
            {
                bound = Some(Set::parse(list)?);
            }
            Ok(false)
        })?;
        return Ok(bound);
    }
    let bound = syscalls::bound_nodes(address);
    if let Some(nodes) = bound.as_ref().filter(|_| files.is_recording()) {
        let list: Vec<_> = nodes.iter().map(|node| node.to_string()).collect();
        files.keep(NUMA_MAPS, format!("0 bind:{}\n", list.join(",")).as_bytes());
    }
    Ok(bound)
}
