//! `membudget gpu`.

use std::path::{Path, PathBuf};

use clap::Args;
use membudget::{Device, Error, GpuInfo, GpuQuery};
use serde_json::Value;

use crate::json::{fields, names};
use crate::output::Output;
use crate::show;

#[derive(Args)]
pub struct GpuArgs {
    /// One device: a CUDA ordinal, a UUID or a PCI address
    #[arg(long, value_name = "ORDINAL|UUID|PCI", value_parser = parse_device)]
    device: Option<Device>,
    /// Read proc/, sys/ and dev/ from this folder; the drivers stay the live ones
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

pub fn parse_device(text: &str) -> Result<Device, std::convert::Infallible> {
    Ok(text.parse().map_or_else(|_| Device::Id(text.into()), Device::Ordinal))
}

pub fn run(args: &GpuArgs, output: &mut Output) -> Result<u8, Error> {
    let query = query(args.device.as_ref(), args.root.as_deref());
    if args.device.is_some() {
        let gpu = membudget::gpu_free(&query)?;
        output.set(json(&gpu), show::gpu::gpu(output.style, None, &gpu));
        return Ok(0);
    }
    let (gpus, failure) = all(&query);
    if !gpus.is_empty() {
        output.set(json_list(&gpus), show::gpu::gpus(output.style, &gpus));
    }
    failure.map_or(Ok(0), Err)
}

/// The command forks nothing, so it can let CUDA number the devices.
pub fn query(device: Option<&Device>, root: Option<&Path>) -> GpuQuery {
    let mut query = GpuQuery::default();
    (query.device, query.root, query.init_cuda) =
        (device.cloned().unwrap_or_default(), root.map(Into::into), true);
    query
}

/// Every GPU that answers, with its ordinal, and the first failure.
pub fn all(query: &GpuQuery) -> (Vec<(u32, GpuInfo)>, Option<Error>) {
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

pub fn json_list(list: &[(u32, GpuInfo)]) -> Value {
    list.iter().map(|(_, info)| json(info)).collect()
}

fn json(gpu: &GpuInfo) -> Value {
    fields!(gpu =>
        free_bytes total_bytes cuda_free_bytes nvml_free_bytes unified uuid name pci_address;
        "source": gpu.source.name(), "warnings": names(gpu.warnings.iter()))
}
