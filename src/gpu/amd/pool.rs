//! The pool that ROCm allocates from on an AMD card: its VRAM, or GTT, which is the host's memory.

use std::path::Path;

use super::topology::Card;
use crate::error::{Error, Result};
use crate::gpu::GpuSource;
use crate::gpu::reading::{Memory, Pool, Reading};
use crate::system::files::Files;
use crate::system::table::values;
use crate::warning::Warning;

pub(super) fn read(files: &Files, card: &Card) -> Reading {
    match pool(files, card) {
        Ok((pool, memory)) => {
            let reading = Reading::new(GpuSource::Amdgpu, Ok(memory));
            let warnings = reading.warnings.with(Warning::AmdApu, card.is_apu && pool == Pool::Dedicated);
            Reading { pool, warnings, ..reading }
        }
        Err(error) => Reading::new(GpuSource::Amdgpu, Err(error)),
    }
}

fn pool(files: &Files, card: &Card) -> Result<(Pool, Memory)> {
    let partition = || Error::unreadable("amdgpu has no memory counters for a compute partition");
    let folder = card.folder.as_deref().ok_or_else(partition)?;
    let (vram, gtt) = (counters(files, folder, "vram")?, counters(files, folder, "gtt"));
    match (vram, kfd_pool_bytes(files, card)?) {
        (Some(vram), Some(pool_bytes)) if card.is_apu || pool_bytes > vram.total_bytes => {
            // Which of the two ROCm uses depends on the kernel, and only the size of KFD's pool tells.
            let gtt = gtt?;
            let is_vram = (vram.total_bytes - vram.total_bytes / 16..=vram.total_bytes).contains(&pool_bytes);
            let may_be_gtt = gtt.is_some_and(|gtt| gtt.total_bytes == pool_bytes);
            let mut memory = gtt_memory(gtt, pool_bytes);
            match (is_vram, may_be_gtt) {
                (true, false) => return Ok((Pool::Dedicated, vram)),
                (true, true) => memory.free_bytes = memory.free_bytes.min(vram.free_bytes),
                (false, _) => {}
            }
            Ok((Pool::HOST, memory))
        }
        (Some(vram), _) => Ok((Pool::Dedicated, vram)),
        (None, Some(pool_bytes)) => {
            let mut memory = gtt_memory(gtt?, pool_bytes);
            memory.free_bytes = memory.free_bytes.min(socket_room_bytes(files, folder)?.unwrap_or(u64::MAX));
            Ok((Pool::HOST, memory))
        }
        (None, None) => Err(files.missing(folder.join("mem_info_vram_total"))),
    }
}

/// `None` if the card has no such memory.
fn counters(files: &Files, folder: &Path, kind: &str) -> Result<Option<Memory>> {
    let [total, used] = ["total", "used"].map(|what| folder.join(format!("mem_info_{kind}_{what}")));
    let Some(total_bytes) = files.number(total)?.filter(|bytes| *bytes > 0) else { return Ok(None) };
    let used_bytes = files.number(&used)?.ok_or_else(|| files.missing(&used))?;
    Ok(Some(Memory::with_usage(total_bytes, used_bytes)))
}

fn kfd_pool_bytes(files: &Files, card: &Card) -> Result<Option<u64>> {
    let Some(node) = &card.compute_node else { return Ok(None) };
    let size = files.parse(node.join("mem_banks/0/properties"), |text| values(text, ["size_in_bytes"]))?;
    Ok(size.and_then(|[bytes]| bytes).filter(|bytes| *bytes > 0))
}

fn gtt_memory(gtt: Option<Memory>, pool_bytes: u64) -> Memory {
    let gtt = gtt.unwrap_or(Memory::with_usage(pool_bytes, 0));
    Memory::with_usage(pool_bytes.min(gtt.total_bytes), gtt.total_bytes - gtt.free_bytes)
}

/// An MI300A allocates from its own socket's memory, and a machine has several.
fn socket_room_bytes(files: &Files, folder: &Path) -> Result<Option<u64>> {
    let node = files.parse(folder.join("numa_node"), |text| Ok(text.trim().parse::<u32>().ok()))?;
    let Some(node) = node.flatten() else { return Ok(None) };
    let path = format!("/sys/devices/system/node/node{node}/meminfo");
    let parts = files.parse(path, |text| values(text, ["MemFree", "Active(file)", "Inactive(file)"]))?;
    Ok(parts.map(|parts| parts.into_iter().flatten().fold(0, u64::saturating_add)))
}
