//! `membudget host`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::Args;
use membudget::{Error, HostInfo, HostQuery};
use serde_json::Value;

use crate::json::{fields, names};
use crate::output::Output;
use crate::show;
use crate::units::{parse_nonzero_size, parse_size};

#[derive(Args)]
pub struct HostArgs {
    /// Replay a capture instead of reading this machine
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Processes on this host that are about to allocate alike
    #[arg(long, value_name = "N", default_value = "1")]
    ranks: NonZeroU32,
    /// Memory to leave alone, for the whole host
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    reserve: Option<u64>,
    /// A limit that the kernel hides, on the outermost visible cgroup
    #[arg(long, value_name = "SIZE", value_parser = parse_nonzero_size)]
    limit: Option<u64>,
}

impl HostArgs {
    pub fn query(&self) -> HostQuery {
        let mut query = HostQuery::default();
        query.root.clone_from(&self.root);
        query.ranks = self.ranks.get();
        query.reserve_bytes = self.reserve.unwrap_or(0);
        query.limit_bytes = self.limit.unwrap_or(0);
        query
    }
}

pub fn run(args: &HostArgs, output: &mut Output) -> Result<u8, Error> {
    let query = args.query();
    let host = membudget::host_headroom(&query)?;
    output.set(json(&host), show::host::host(output.style, &query, &host));
    Ok(0)
}

pub fn json(host: &HostInfo) -> Value {
    fields!(host =>
        headroom_bytes share_bytes optimistic_bytes total_bytes host_total_bytes host_available_bytes
        cgroup_limit_bytes cgroup_headroom_bytes cgroup_usage_bytes cgroup_reclaimable_bytes
        huge_page_headroom_bytes;
        "limited_by": host.limited_by.name(), "warnings": names(host.warnings.iter()))
}
