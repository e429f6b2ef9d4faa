//! The checks. Each scene has a process to itself, which sees one GPU.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::time::Instant;

use membudget::{Device, ErrorKind, GpuInfo, GpuQuery, GpuSource, Warning};

use crate::driver::{self, Held};
use crate::{Result, scene, verdict};

pub const AMBIGUOUS: &str = "ambiguous";
const MIB: u64 = 1 << 20;
const NEIGHBOUR_BYTES: u64 = 512 * MIB;
/// The driver hands out 2 MiB pages, and takes some for its own tables.
const GRANULARITY_BYTES: u64 = 16 * MIB;
/// What a desktop may allocate between two readings.
const DRIFT_BYTES: u64 = 32 * MIB;

pub fn play(name: &str) -> Result<()> {
    match name {
        "listed" => print!("{}", driver::uuids()?.join(" ")),
        "foretold" => match foretold() {
            Err(error) if error.kind() == ErrorKind::Ambiguous => print!("{AMBIGUOUS}"),
            uuids => print!("{}", uuids?.join(" ")),
        },
        "neighbour" => {
            driver::make_context()?;
            let _held = Held::new(NEIGHBOUR_BYTES)?;
            println!("holding");
            std::io::stdin().read_to_end(&mut Vec::new())?;
        }
        "without-context" => without_context()?,
        _ => with_context()?,
    }
    Ok(())
}

fn foretold() -> std::result::Result<Vec<String>, membudget::Error> {
    let mut query = GpuQuery::default();
    let ordinals = 0..membudget::gpu_count(&query)?;
    let uuid = |ordinal| {
        query.device = Device::Ordinal(ordinal);
        Ok(membudget::gpu_free(&query)?.uuid.unwrap_or_default())
    };
    ordinals.map(uuid).collect()
}

fn ours() -> Result<GpuInfo> {
    Ok(membudget::gpu_free(&GpuQuery::default())?)
}

fn claim(holds: bool, claim: String) {
    print!("{}", verdict(holds, claim));
}

fn without_context() -> Result<()> {
    let uuid = std::env::var("CUDA_VISIBLE_DEVICES")?;
    println!("-- without a context: {}", driver::smi(&uuid, "name,driver_version")?);
    let (before, gpu) = (driver::smi_free_bytes(&uuid)?, ours()?);
    let Some((before, after)) = before.zip(driver::smi_free_bytes(&uuid)?) else {
        claim(gpu.unified, "nvidia-smi has no figure, and the GPU is flagged as unified".into());
        return Ok(());
    };
    claim(after >= before, format!("the first call costs {} bytes of VRAM", before.saturating_sub(after)));
    claim(gpu.warnings.contains(Warning::NoContext), "it warns that a context is still to come".into());
    beside_a_neighbour(|free| {
        let smi = driver::smi_free_bytes(&uuid)?.unwrap_or(0);
        claim(
            free.abs_diff(smi) <= DRIFT_BYTES,
            format!("ours {} MiB, nvidia-smi {}", free / MIB, smi / MIB),
        );
        Ok(())
    })?;
    fork("can still make a context", || ours().and_then(|_| driver::make_context()).is_ok());
    time(&gpu)
}

fn with_context() -> Result<()> {
    println!("-- with a context");
    driver::make_context()?;
    let (before, gpu, mut both) = (driver::free_bytes()?, ours()?, GpuQuery::default());
    both.read_both = true;
    (0..100).try_for_each(|_| membudget::gpu_free(&both).map(drop))?;
    let cost = before.saturating_sub(driver::free_bytes()?);
    claim(cost == 0 || gpu.unified, format!("100 calls cost {cost} bytes of VRAM"));
    claim(gpu.warnings.is_empty(), format!("its warnings are {:?}", gpu.warnings));
    beside_a_neighbour(|free| {
        let cuda = driver::free_bytes()?;
        let smi = driver::smi_free_bytes(gpu.uuid.as_deref().unwrap_or_default())?.unwrap_or(cuda);
        let near = (cuda.min(smi).saturating_sub(DRIFT_BYTES)..=cuda + DRIFT_BYTES).contains(&free);
        let figures =
            format!("ours {} MiB, cuMemGetInfo {}, nvidia-smi {}", free / MIB, cuda / MIB, smi / MIB);
        claim(near || gpu.unified, figures);
        let held = Held::new(free.saturating_sub(GRANULARITY_BYTES)).map(drop);
        claim(held.is_ok(), format!("allocating ours less {} MiB gives {held:?}", GRANULARITY_BYTES / MIB));
        Ok(())
    })?;
    fork("answers or fails without hanging", || {
        drop(ours());
        membudget::host_headroom(&Default::default()).is_ok()
    });
    time(&gpu)
}

/// Runs `check` on our figure while a second process holds memory.
fn beside_a_neighbour(check: impl FnOnce(u64) -> Result<()>) -> Result<()> {
    let alone = ours()?.free_bytes;
    let mut neighbour = scene("neighbour")?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    BufReader::new(neighbour.stdout.take().ok_or("no pipe")?).read_line(&mut String::new())?;
    let free = ours()?.free_bytes;
    let fall = alone.saturating_sub(free);
    let held = NEIGHBOUR_BYTES / MIB;
    claim(fall >= NEIGHBOUR_BYTES, format!("a neighbour holds {held} MiB, and ours falls by {}", fall / MIB));
    let checked = check(free);
    neighbour.wait()?;
    checked
}

#[cfg(unix)]
fn fork(what: &str, check: impl FnOnce() -> bool) {
    let mut status = -1;
    // SAFETY: the child only makes the calls under test, and an alarm ends it if one hangs.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(60);
                libc::_exit((!check()).into())
            }
            child => libc::waitpid(child, &mut status, 0),
        }
    };
    claim(status == 0, format!("a child forked after a call {what}"));
}

#[cfg(windows)]
fn fork(_: &str, _: impl FnOnce() -> bool) {
    println!("skip Windows has no fork");
}

/// The bare calls are those whose readings the answer holds.
fn time(gpu: &GpuInfo) -> Result<()> {
    if gpu.source == GpuSource::Host {
        println!("skip an integrated GPU's figure is the host's, so there is no bare call to time");
        return Ok(());
    }
    let nvml = nvml_wrapper::Nvml::init()?;
    let device = nvml.device_by_uuid(gpu.uuid.clone().unwrap_or_default())?;
    let bare = || {
        gpu.cuda_free_bytes.map(|_| driver::free_bytes()).transpose()?;
        gpu.nvml_free_bytes.map(|_| device.memory_info()).transpose()?;
        Ok(())
    };
    let calls: [&dyn Fn() -> Result<()>; 2] = [&|| ours().map(drop), &bare];
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..1001 {
        for (call, times) in calls.iter().zip(&mut rounds) {
            let start = Instant::now();
            call()?;
            times.push(start.elapsed());
        }
    }
    let [ours, bare] = rounds.map(|mut times| *times.select_nth_unstable(500).1);
    let ratio = ours.div_duration_f64(bare);
    claim(ratio <= 1.2, format!("a warm call takes {ours:.1?}, {ratio:.2} times the bare calls' {bare:.1?}"));
    Ok(())
}
