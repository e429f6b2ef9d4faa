//! The `membudget` command: arguments and printing over the public API.

mod args;
mod budget;
mod json;
mod show;
mod units;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use args::{Cli, Command};
use clap::Parser;
use membudget::{Device, Error, GpuInfo, GpuQuery, HostQuery};
use show::Style;

const DOES_NOT_FIT: u8 = 1;
const FAILED: u8 = 2;

fn main() -> ExitCode {
    let mut text = String::new();
    let outcome = match Cli::try_parse() {
        Ok(cli) => run(&cli, &mut text).map_err(|error| error.to_string()),
        Err(help) if !help.use_stderr() => {
            text = help.to_string();
            Ok(0)
        }
        Err(error) => Err(args::one_line(&error)),
    };
    let outcome = match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write the answer: {error}"))
        }
        _ => outcome,
    };
    ExitCode::from(outcome.unwrap_or_else(|message| {
        let _ = writeln!(std::io::stderr(), "membudget: {message}");
        FAILED
    }))
}

/// Leaves in `text` whatever could be answered, even on an error.
fn run(cli: &Cli, text: &mut String) -> Result<u8, Error> {
    let style = Style::for_stdout();
    let mut print = |json: serde_json::Value, report: String| {
        *text = if cli.json { format!("{json:#}\n") } else { report };
    };
    match &cli.command {
        None => {
            let host = membudget::host_headroom(&HostQuery::default())?;
            let (gpus, failure) = all_gpus(&gpu_query(None, None));
            print(json::machine(&host, &gpus), show::machine(style, &host, &gpus, failure.as_ref()));
            // A machine without a GPU is an answer, but JSON has no place to say that one failed.
            failure
                .filter(|error| cli.json && error.kind() != membudget::ErrorKind::NoDevice)
                .map_or(Ok(0), Err)
        }
        Some(Command::Host(args)) => {
            let query = args.query();
            let host = membudget::host_headroom(&query)?;
            print(json::host(&host), show::host(style, &query, &host));
            Ok(0)
        }
        Some(Command::Gpu { device: device @ Some(_), root }) => {
            let gpu = membudget::gpu_free(&gpu_query(device.as_ref(), root.as_deref()))?;
            print(json::gpu(&gpu), show::gpu(style, None, &gpu));
            Ok(0)
        }
        Some(Command::Gpu { device: None, root }) => {
            let (gpus, failure) = all_gpus(&gpu_query(None, root.as_deref()));
            if !gpus.is_empty() {
                print(json::gpus(&gpus), show::gpus(style, &gpus));
            }
            failure.map_or(Ok(0), Err)
        }
        Some(Command::Kv(args)) => {
            let budget = budget::Budget::new(args)?;
            print(json::kv(&budget), show::kv(style, &budget));
            Ok(if budget.plan.fits { 0 } else { DOES_NOT_FIT })
        }
        Some(Command::Capture { dir }) => {
            membudget::capture(dir)?;
            print(
                serde_json::json!({}),
                "Captured. Replay it with `membudget host --root` and that folder.\n".into(),
            );
            Ok(0)
        }
    }
}

/// The command forks nothing, so it can let CUDA number the devices.
fn gpu_query(device: Option<&Device>, root: Option<&std::path::Path>) -> GpuQuery {
    let mut query = GpuQuery::default();
    (query.device, query.root, query.init_cuda) =
        (device.cloned().unwrap_or_default(), root.map(Into::into), true);
    query
}

/// Every GPU that answers, with its ordinal, and the first failure.
fn all_gpus(query: &GpuQuery) -> (Vec<(u32, GpuInfo)>, Option<Error>) {
    let count = match membudget::gpu_count(query) {
        Ok(0) => return (Vec::new(), membudget::gpu_free(query).err()),
        Ok(count) => count,
        Err(error) => return (Vec::new(), Some(error)),
    };
    let (mut gpus, mut failure, mut query) = (Vec::new(), None, query.clone());
    for ordinal in 0..count {
        query.device = Device::Ordinal(ordinal);
        match membudget::gpu_free(&query) {
            Ok(gpu) => gpus.push((ordinal, gpu)),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    (gpus, failure)
}
