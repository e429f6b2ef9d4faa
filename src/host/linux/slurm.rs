//! The memory that Slurm's variables give the job on this node.

use std::ffi::CStr;

use crate::error::{Error, Result};
use crate::system::environment::SLURM;
use crate::system::files::{Files, number, text_of};

#[inline(never)]
pub(super) fn limit_bytes(files: &Files) -> Result<Option<u64>> {
    let [per_node, per_cpu, cpus] = files.slurm_variables()?;
    let [per_node_name, per_cpu_name, cpus_name] = SLURM;
    let bytes = match parsed(per_node_name, &per_node, size)? {
        Some(per_node) => Some(per_node),
        None => match parsed(per_cpu_name, &per_cpu, size)? {
            Some(per_cpu) => parsed(cpus_name, &cpus, number)?.map(|cpus| per_cpu.saturating_mul(cpus)),
            None => None,
        },
    };
    Ok(bytes.filter(|bytes| *bytes != 0))
}

fn parsed(name: &CStr, value: &[u8], parse: fn(&str) -> Result<u64>) -> Result<Option<u64>> {
    if value.is_empty() {
        return Ok(None);
    }
    let blame = |error| Error::unreadable(format_args!("{}: {error}", text_of(name.to_bytes())));
    parse(text_of(value)).map(Some).map_err(blame)
}

/// Slurm writes MiB, and 0 for all of the node; users may set a unit.
fn size(text: &str) -> Result<u64> {
    let short = text.trim().trim_end_matches(['B', 'b']);
    let units = [(['K', 'k'], 10), (['M', 'm'], 20), (['G', 'g'], 30), (['T', 't'], 40)];
    let with_unit = |(unit, shift)| Some((short.strip_suffix(unit)?, shift));
    let (digits, shift) = units.into_iter().find_map(with_unit).unwrap_or((text, 20));
    Ok(number(digits)?.saturating_mul(1 << shift))
}
