//! Answers for a person.

mod draw;
pub mod gpu;
pub mod host;
pub mod kv;
mod verdict;

use draw::{bold, warnings, wrap};
use membudget::{Error, HostInfo};

pub fn machine(host: &HostInfo, gpu_report: String, failure: Option<&Error>) -> String {
    let mut parts = vec![host::summary(host) + &warnings(host.warnings.iter())];
    parts.extend((!gpu_report.is_empty()).then_some(gpu_report));
    parts.extend(failure.map(|error| format!("{}  {}\n", bold("GPU"), wrap(&error.to_string()))));
    parts.join("\n")
}
