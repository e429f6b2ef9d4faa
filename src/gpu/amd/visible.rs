//! ROCm's two lists of visible devices. HIP filters what ROCr leaves, and each has its own rules.

use crate::error::Result;
use crate::gpu::identity::Identity;
use crate::gpu::select::{Wanted, is_uuid};
use crate::system::files::Files;

/// An invalid entry ends the list, and so does a repeat.
pub(in crate::gpu) fn by_rocr(files: &Files, devices: Vec<Identity>) -> Result<Vec<Identity>> {
    let Some(list) = files.variable("ROCR_VISIBLE_DEVICES")? else { return Ok(devices) };
    let position = |entry: &str| {
        if !is_uuid(entry) {
            return entry.parse().ok().filter(|index| *index < devices.len());
        }
        let named = Wanted::Uuid(entry).pick(&devices, |device| device).ok()?;
        devices.iter().position(|device| std::ptr::eq(device, named))
    };
    let mut positions = Vec::new();
    for at in list.split(',').map_while(|entry| position(entry.trim())) {
        if positions.contains(&at) {
            break;
        }
        positions.push(at);
    }
    Ok(take(devices, &positions))
}

/// An invalid entry ends the list, and a repeat is skipped. A space or a leading zero is invalid.
pub(in crate::gpu) fn by_hip(files: &Files, devices: Vec<Identity>) -> Result<Vec<Identity>> {
    let list = match files.variable("HIP_VISIBLE_DEVICES")? {
        None => files.variable("CUDA_VISIBLE_DEVICES")?,
        own => own,
    };
    let Some(list) = list else { return Ok(devices) };
    let position = |entry: &str| {
        let is_named = |(at, device): (usize, &Identity)| match entry.starts_with("GPU-") {
            true => device.uuid.as_ref().is_some_and(|uuid| uuid.starts_with(entry)),
            false => at.to_string() == entry,
        };
        devices.iter().enumerate().position(is_named)
    };
    let mut positions = Vec::new();
    for at in list.split(',').map_while(position) {
        if !positions.contains(&at) {
            positions.push(at);
        }
    }
    Ok(take(devices, &positions))
}

fn take(mut devices: Vec<Identity>, positions: &[usize]) -> Vec<Identity> {
    positions.iter().filter_map(|at| devices.get_mut(*at).map(std::mem::take)).collect()
}
