//! A GPU's free memory, and which reading decided.

use membudget::{GpuInfo, GpuSource};

use super::{Part, Style};
use crate::units::size;

pub fn gpus(style: Style, list: &[(u32, GpuInfo)]) -> String {
    list.iter().map(|(ordinal, info)| gpu(style, Some(*ordinal), info)).collect::<Vec<_>>().join("\n")
}

pub fn gpu(style: Style, ordinal: Option<u32>, gpu: &GpuInfo) -> String {
    let title = style.bold(&ordinal.map_or("GPU".into(), |ordinal| format!("GPU {ordinal}")));
    let names: Vec<_> =
        [&gpu.name, &gpu.pci_address, &gpu.uuid].into_iter().flatten().map(String::as_str).collect();
    let parts = [
        (Part::Used, "used", gpu.total_bytes.saturating_sub(gpu.free_bytes)),
        (Part::Free, "free", gpu.free_bytes),
    ];
    let source = match (gpu.source, gpu.cuda_free_bytes, gpu.nvml_free_bytes) {
        (GpuSource::Host, ..) => "This is the host's memory: do not add the two".into(),
        (_, Some(cuda), Some(nvml)) => {
            format!("The smaller of CUDA's {} and NVML's {}", size(cuda), size(nvml))
        }
        (GpuSource::Cuda, ..) => "Read from CUDA".into(),
        (GpuSource::Nvml, ..) => "Read from NVML".into(),
        (other, ..) => format!("Read from {}", other.name()),
    };
    format!(
        "{title}  {} free of {}\n  {}\n{}  {source}.\n{}",
        style.bold(&size(gpu.free_bytes)),
        size(gpu.total_bytes),
        names.join(", "),
        style.bar_with_key(&parts),
        style.warnings(gpu.warnings.iter())
    )
}
