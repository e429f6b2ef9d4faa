//! The host's headroom, and why.

use membudget::{Bound, HostInfo, HostQuery, Limit};

use super::{Part, Style, wrap};
use crate::units::size;

pub fn summary(style: Style, host: &HostInfo) -> String {
    let headline =
        format!("{}  {} can be allocated", style.bold("Host"), style.bold(&size(host.headroom_bytes)));
    let Some(bound) = binding(host) else { return headline + "\n" };
    let parts = [
        (Part::Used, "used", bound.usage_bytes.saturating_sub(bound.reclaimable_bytes)),
        (Part::Reclaimable, "reclaimable", bound.reclaimable_bytes),
        (Part::Free, "free", bound.limit_bytes.saturating_sub(bound.usage_bytes)),
    ];
    format!(
        "{headline}\n{}  Bound by {}: {}.\n",
        style.bar_with_key(&parts),
        name(bound),
        size(bound.limit_bytes)
    )
}

pub fn host(style: Style, query: &HostQuery, host: &HostInfo) -> String {
    let mut text = summary(style, host);
    if query.ranks > 1 || query.reserve_bytes > 0 {
        let (share, reserve) = (style.bold(&size(host.share_bytes)), size(query.reserve_bytes));
        let whose =
            if query.ranks > 1 { format!("Each of {} ranks", query.ranks) } else { "This process".into() };
        text += &format!("  {whose} can take {share}, with {reserve} in reserve.\n");
    }
    let row = |[a, b, c, d]: [&str; 4], what: &str| format!("  {a:>12} {b:>12} {c:>12} {d:>12}  {what}\n");
    text += &format!("\n{}", row(["limit", "usage", "reclaimable", "room"], "bound"));
    for bound in &host.bounds {
        let sizes =
            [bound.limit_bytes, bound.usage_bytes, bound.reclaimable_bytes, bound.headroom_bytes].map(size);
        let mark = if Some(bound) == binding(host) { " <- binds" } else { "" };
        text += &row(sizes.each_ref().map(String::as_str), &format!("{}{mark}", name(bound)));
    }
    for cgroup in &host.unlimited_cgroups {
        text += &row(["none", "", "", ""], &format!("cgroup {cgroup}"));
    }
    format!("{text}\n  {}\n{}", wrap(&reasons(host)), style.warnings(host.warnings.iter()))
}

fn binding(host: &HostInfo) -> Option<&Bound> {
    host.bounds.iter().filter(|bound| bound.kind == host.limited_by).min_by_key(|bound| bound.headroom_bytes)
}

fn reasons(host: &HostInfo) -> String {
    let Some(bound) = binding(host) else { return String::new() };
    let allowance = size(bound.headroom_bytes - host.headroom_bytes);
    let mut text =
        format!("The headroom is the smallest room, less {allowance} for page tables and the like.");
    if host.optimistic_bytes > host.headroom_bytes {
        text += &format!(" At best it is {}.", size(host.optimistic_bytes));
    }
    let withheld: Vec<_> =
        bound.withheld.iter().map(|(what, bytes)| format!("{} of {what}", size(*bytes))).collect();
    if !withheld.is_empty() {
        text += &format!(" Not counted, as the kernel may not give it back: {}.", withheld.join(", "));
    }
    text
}

fn name(bound: &Bound) -> String {
    let what = match bound.kind {
        Limit::Host => "the machine's memory",
        Limit::Cgroup => "the limit",
        Limit::CgroupHigh => "memory.high",
        Limit::CgroupMemsw => "the memory+swap limit",
        Limit::Caller => "the limit given",
        Limit::Slurm => "Slurm's limit",
        Limit::Numa => "the usable NUMA nodes",
        Limit::Commit => "the commit limit",
        Limit::RlimitAs => "RLIMIT_AS",
        Limit::RlimitData => "RLIMIT_DATA",
        Limit::Job => "the job's limit",
        Limit::JobProcess => "the job's limit on each process",
        other => other.name(),
    };
    bound.cgroup.as_ref().map_or_else(|| what.into(), |cgroup| format!("{what} on cgroup {cgroup}"))
}
