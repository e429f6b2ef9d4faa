//! The NUMA nodes that the process may use.

use super::{meminfo, process, syscalls};
use crate::error::Result;
use crate::host::reading::Node;
use crate::system::files::Files;
use crate::system::table;

const NODES: &str = "/sys/devices/system/node";
const NUMA_MAPS: &str = "/proc/self/numa_maps";

pub(super) fn nodes(files: &Files, list: &str) -> Result<Option<Vec<u64>>> {
    files.parse(format!("{NODES}/{list}"), table::list)
}

/// Nothing where the process can use all memory alike, which `/proc/meminfo` describes better.
pub(super) fn read(files: &Files) -> Result<Vec<Node>> {
    let Some(with_memory) = nodes(files, "has_memory")?.filter(|nodes| nodes.len() > 1) else {
        return Ok(Vec::new());
    };
    let normal = nodes(files, "has_normal_memory")?;
    // Docker's default seccomp profile refuses the system call.
    let allowed = match files.is_direct().then(syscalls::allowed_nodes).flatten() {
        Some(allowed) => Some(allowed),
        None => process::allowed_nodes(files)?,
    };
    let bound = bound_nodes(files)?;
    let holds =
        |set: &Option<Vec<u64>>, node: &u64| set.as_ref().is_none_or(|set| set.binary_search(node).is_ok());
    if with_memory.iter().all(|node| [&normal, &allowed, &bound].iter().all(|set| holds(set, node))) {
        return Ok(Vec::new());
    }
    let mut usable: Vec<_> = with_memory.iter().filter(|node| holds(&allowed, node)).collect();
    // The kernel ignores a policy that the cpuset rules out.
    if usable.iter().any(|node| holds(&bound, node)) {
        usable.retain(|node| holds(&bound, node));
    }
    let read_node = |node: &u64| {
        let path = format!("{NODES}/node{node}/meminfo");
        let memory = files.parse(&path, meminfo::parse)?.ok_or_else(|| files.missing(&path))?.memory;
        Ok(Node { memory, movable_only: !holds(&normal, node) })
    };
    usable.into_iter().map(read_node).collect()
}

/// The nodes of an `MPOL_BIND` policy. A capture keeps them in the form of a `numa_maps` line.
fn bound_nodes(files: &Files) -> Result<Option<Vec<u64>>> {
    if files.is_replay() {
        let policy = files.parse(NUMA_MAPS, |text| {
            let policy = text.split_whitespace().nth(1).and_then(|policy| policy.split_once(':'));
            policy.filter(|(mode, _)| mode.starts_with("bind")).map(|(_, list)| table::list(list)).transpose()
        })?;
        return Ok(policy.flatten());
    }
    Ok(syscalls::bound_nodes().inspect(|nodes| {
        let list: Vec<_> = nodes.iter().map(u64::to_string).collect();
        files.keep(NUMA_MAPS, format!("0 bind:{}\n", list.join(",")).as_bytes());
    }))
}
