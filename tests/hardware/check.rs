//! Holds `gpu_free` to a real NVIDIA GPU. It needs the driver and `nvidia-smi`, and nothing else.
//!
//!     hardware-check [ORDINAL]
//!
//! It briefly takes all of the GPU's free memory. Exit status: 0 passed, 1 a check failed, 2 could not run.

mod driver;
mod scenes;

use std::process::{Command, ExitCode, Stdio};

const USAGE: &str = "usage: hardware-check [ORDINAL]";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What a process has done to CUDA cannot be undone, so each scene is this program run again.
fn scene(name: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--scene", name]).stderr(Stdio::inherit());
    Ok(command)
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    let text = String::from_utf8(output.stdout)?;
    if output.status.success() {
        Ok(text)
    } else {
        Err(format!("{text}{command:?}: {}", output.status).into())
    }
}

fn verdict(holds: bool, claim: impl std::fmt::Display) -> String {
    format!("{} {claim}\n", if holds { "ok  " } else { "FAIL" })
}

/// What the library foretells of each list without CUDA, beside what CUDA makes of it.
fn visible_devices(uuid: &str) -> Result<String> {
    let (prefix, twice) = (uuid.get(..12).unwrap_or(uuid), format!("{uuid},{uuid}"));
    let mut report = String::new();
    for list in ["", "0", "0,", " 0", "0,0", "0,1,0", "1,0", "-1", "0,-1,1", "99,0", prefix, &twice] {
        let ask = |name| output(scene(name)?.env("CUDA_VISIBLE_DEVICES", list));
        let (ours, cuda) = (ask("foretold")?, ask("listed")?);
        let claim = format!("CUDA_VISIBLE_DEVICES={list:?}: ours [{ours}], CUDA's [{cuda}]");
        report += &verdict(ours == cuda || ours == scenes::AMBIGUOUS, claim);
    }
    Ok(report)
}

fn check(ordinal: usize) -> Result<bool> {
    if let Err(error) = membudget::gpu_free(&Default::default())
        && error.kind() == membudget::ErrorKind::NoDevice
    {
        return Err(error.into());
    }
    let listed = output(&mut scene("listed")?)?;
    let uuid = listed.split_whitespace().nth(ordinal).ok_or(format!("CUDA has no GPU {ordinal}"))?;
    let mut report = visible_devices(uuid)?;
    print!("{report}");
    for name in ["without-context", "with-context"] {
        let lines = output(scene(name)?.env("CUDA_VISIBLE_DEVICES", uuid))?;
        print!("{lines}");
        report += &lines;
    }
    let count = |start| report.lines().filter(|line| line.starts_with(start)).count();
    println!("{} passed, {} failed, {} skipped", count("ok"), count("FAIL"), count("skip"));
    Ok(count("FAIL") == 0)
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let passed = match arguments.as_slice() {
        [flag, name] if flag == "--scene" => scenes::play(name).map(|()| true),
        [] => check(0),
        [ordinal] => ordinal.parse().map_err(|_| USAGE.into()).and_then(check),
        _ => Err(USAGE.into()),
    };
    passed.map(|passed| ExitCode::from(u8::from(!passed))).unwrap_or_else(|error| {
        eprintln!("hardware-check: {error}");
        ExitCode::from(2)
    })
}
