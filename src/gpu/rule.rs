//! Reconciles a device's readings. Pure: being under WDDM is a value like any other.

use super::identity::Identity;
use super::{GpuInfo, GpuSource};
use crate::error::{Error, Result};
use crate::host::HostInfo;
use crate::warning::{Warning, Warnings};

#[derive(Debug, Clone, Default)]
pub(super) enum Reading {
    /// Not asked. For CUDA, that is because the process has no context on the device.
    #[default]
    Absent,
    Memory {
        free_bytes: u64,
        total_bytes: u64,
    },
    NotSupported,
    Failed(Error),
}

#[derive(Debug, Default)]
pub(super) struct Readings {
    pub identity: Identity,
    pub wddm: bool,
    /// What CUDA says, if it could be asked.
    pub integrated: Option<bool>,
    pub has_context: bool,
    pub cuda: Reading,
    pub nvml: Reading,
    pub amdgpu: Reading,
    pub amd_apu: bool,
}

impl Reading {
    /// Free and total. Shims that enforce a quota wrap `free` when the process is over it.
    pub fn usable(&self) -> Option<(u64, u64)> {
        match *self {
            Self::Memory { free_bytes, total_bytes } if total_bytes > 0 && free_bytes <= total_bytes => {
                Some((free_bytes, total_bytes))
            }
            _ => None,
        }
    }

    fn failed(&self) -> bool {
        !matches!(self, Self::Absent) && self.usable().is_none()
    }

    fn fault(&self, driver: &str) -> Option<String> {
        match self {
            Self::Absent => None,
            Self::Memory { free_bytes, total_bytes } => {
                Some(format!("{driver} reports {free_bytes} bytes free of {total_bytes}"))
            }
            Self::NotSupported => Some(format!("{driver} does not report this device's memory")),
            Self::Failed(error) => Some(error.to_string()),
        }
    }
}

pub(super) fn decide(readings: Readings, host: impl FnOnce() -> Result<HostInfo>) -> Result<GpuInfo> {
    let Readings { wddm, has_context, ref cuda, ref nvml, ref amdgpu, .. } = readings;
    let no_memory = matches!(nvml, Reading::NotSupported | Reading::Memory { total_bytes: 0, .. });
    let inferred = readings.integrated.is_none() && no_memory && !wddm && !readings.identity.is_mig();
    let unified = readings.integrated == Some(true) || inferred;

    let (source, (free_bytes, total_bytes), warnings) = if unified {
        let host = host()?;
        (
            GpuSource::Host,
            (host.headroom_bytes, host.total_bytes),
            host.warnings.with(Warning::UnifiedInferred, inferred),
        )
    } else {
        let all = [(GpuSource::Cuda, cuda), (GpuSource::Nvml, nvml), (GpuSource::Amdgpu, amdgpu)];
        let usable = all.into_iter().filter_map(|(source, reading)| Some((source, reading.usable()?)));
        let (source, memory) = usable.min_by_key(|(_, (free, _))| *free).ok_or_else(|| failure(&readings))?;
        let warnings = Warnings::default()
            .with(Warning::NoContext, source == GpuSource::Nvml && !has_context)
            .with(Warning::CudaFailed, cuda.failed())
            .with(if wddm { Warning::OtherProcessesUncounted } else { Warning::NvmlFailed }, nvml.failed())
            .with(Warning::AmdApu, readings.amd_apu);
        (source, memory, warnings)
    };
    Ok(GpuInfo {
        free_bytes,
        total_bytes,
        cuda_free_bytes: cuda.usable().map(|(free, _)| free),
        nvml_free_bytes: nvml.usable().map(|(free, _)| free),
        source,
        unified,
        uuid: readings.identity.uuid,
        name: readings.identity.name,
        pci_address: readings.identity.pci.map(|pci| pci.to_string()),
        warnings,
    })
}

fn failure(readings: &Readings) -> Error {
    let Readings { cuda, nvml, amdgpu, .. } = readings;
    let no_context =
        || matches!(amdgpu, Reading::Absent).then(|| "this process has no CUDA context on it".to_owned());
    let faults = [cuda.fault("CUDA").or_else(no_context), nvml.fault("NVML"), amdgpu.fault("amdgpu")];
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    Error::unreadable(format!("no usable reading of the GPU: {}", faults.join("; ")))
}
