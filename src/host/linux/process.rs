//! What belongs to the process itself: its size, rlimits and variables.

use super::syscalls;
use crate::error::{Error, Result};
use crate::host::Limit;
use crate::host::reading::Counter;
use crate::system::files::{Files, number};
use crate::system::table;

const STATUS: &str = "/proc/self/status";
const LIMITS: &str = "/proc/self/limits";

pub(super) struct Status {
    pub address_space_bytes: u64,
    pub data_bytes: u64,
    pub private_bytes: u64,
}

/// Soft and hard; `None` is unlimited.
pub(super) type Rlimit = [Option<u64>; 2];

pub(super) fn status(files: &Files) -> Result<Status> {
    match table::values(&status_lines(files)?, ["VmSize", "VmData", "RssAnon"]) {
        Ok([Some(address_space_bytes), Some(data_bytes), private]) => {
            Ok(Status { address_space_bytes, data_bytes, private_bytes: private.unwrap_or(data_bytes) })
        }
        Ok(_) => Err(files.blame(STATUS, Error::unreadable("no VmSize or VmData"))),
        Err(error) => Err(files.blame(STATUS, error)),
    }
}

/// The nodes that the process's cpuset allows.
pub(super) fn allowed_nodes(files: &Files) -> Result<Option<Vec<u64>>> {
    let lines = status_lines(files)?;
    let list = lines.lines().find_map(|line| line.strip_prefix("Mems_allowed_list:"));
    list.map(table::list).transpose().map_err(|error| files.blame(STATUS, error))
}

fn status_lines(files: &Files) -> Result<String> {
    files.lines(&files.own("status"), &["VmSize:", "VmData:", "RssAnon:", "Mems_allowed_list:"])
}

pub(super) fn rlimits(files: &Files) -> Result<Vec<Counter>> {
    let [[address_space, _], [data, data_hard]] =
        if files.is_direct() { syscalls::rlimits() } else { rlimits_from_file(files)? };
    // For Valgrind's sake the kernel takes a soft data limit of 0 to mean the hard one.
    let data = if data == Some(0) { data_hard } else { data };
    if address_space.or(data).is_none() {
        return Ok(Vec::new());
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

fn rlimits_from_file(files: &Files) -> Result<[Rlimit; 2]> {
    let names = ["Max address space", "Max data size"];
    let lines = files.lines(LIMITS, &names)?;
    let mut limits = [[None; 2]; 2];
    for (name, limit) in names.iter().zip(&mut limits) {
        let row = lines.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        for (value, slot) in row.split_whitespace().zip(limit).filter(|(value, _)| *value != "unlimited") {
            *slot = Some(number(value).map_err(|error| files.blame(LIMITS, error))?);
        }
    }
    Ok(limits)
}

/// The job's memory on this node. Slurm writes MiB, and 0 for all of it; users may set a unit.
pub(super) fn slurm_limit_bytes(files: &Files) -> Result<Option<u64>> {
    let read = |name: &str, parse: fn(&str) -> Result<u64>| {
        let value = files.variable(name)?.filter(|value| !value.is_empty());
        value
            .map(|value| parse(&value))
            .transpose()
            .map_err(|error| Error::unreadable(format!("{name}: {error}")))
    };
    let bytes = match read("SLURM_MEM_PER_NODE", slurm_size)? {
        Some(per_node) => Some(per_node),
        None => match read("SLURM_MEM_PER_CPU", slurm_size)? {
            Some(per_cpu) => read("SLURM_CPUS_ON_NODE", number)?.map(|cpus| per_cpu.saturating_mul(cpus)),
            None => None,
        },
    };
    Ok(bytes.filter(|bytes| *bytes != 0))
}

fn slurm_size(text: &str) -> Result<u64> {
    let upper = text.trim().to_ascii_uppercase();
    let units = [('K', 10), ('M', 20), ('G', 30), ('T', 40)];
    let with_unit = |(unit, shift)| Some((upper.trim_end_matches('B').strip_suffix(unit)?, shift));
    let (digits, shift) = units.into_iter().find_map(with_unit).unwrap_or((text, 20));
    Ok(number(digits)?.saturating_mul(1 << shift))
}
