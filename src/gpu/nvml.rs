//! NVML, through nvml-wrapper.

use std::borrow::Cow;

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use once_cell::sync::OnceCell;

use super::identity::{Identity, Pci};
use super::library;
use super::rule::Reading;
use super::select::Card;
use crate::error::{Error, ErrorKind, Result};
use crate::text::printable;

const MOST_DEVICES: u32 = 1024;
const MOST_MIG_SLOTS: u32 = 64;

pub(super) struct Nvml(Box<nvml_wrapper::Nvml>);

impl Nvml {
    /// Initialising is slow, so one instance is kept for good. `NoDevice` means no driver, and
    /// `Unsupported` no NVML, which leaves open whether there is one.
    pub fn open() -> Result<&'static Self> {
        static NVML: OnceCell<Nvml> = OnceCell::new();
        NVML.get_or_try_init(Self::load)
    }

    // The wrapper's table of symbols is large, and must not sit in every caller's stack frame.
    #[inline(never)]
    fn load() -> Result<Self> {
        for path in library::nvml_paths() {
            match nvml_wrapper::Nvml::builder().lib_path(path.as_os_str()).init() {
                Ok(nvml) => return Ok(Self(Box::new(nvml))),
                Err(NvmlError::LibloadingError(_)) => {}
                Err(NvmlError::DriverNotLoaded | NvmlError::LibraryNotFound) => {
                    return Err(Error::new(ErrorKind::NoDevice, "the NVIDIA driver is not running"));
                }
                Err(error) => return Err(failure(&error)),
            }
        }
        Err(Error::unsupported("the NVIDIA driver's NVML library is not installed"))
    }

    /// Listing takes several calls a card, so a list with no gap is kept. MIG instances come and go.
    pub fn cards(&self) -> Result<Cow<'static, [Card]>> {
        static KEPT: OnceCell<Vec<Card>> = OnceCell::new();
        if let Some(cards) = KEPT.get() {
            return Ok(cards.into());
        }
        let cards = self.list()?;
        let is_fixed = |Card { identity, instances }: &Card| identity.is_whole() && instances.is_none();
        let keep = !cards.is_empty() && cards.iter().all(is_fixed);
        Ok(if keep { KEPT.get_or_init(|| cards).into() } else { cards.into() })
    }

    /// A lost card keeps its place, with no identity. One that is closed to us is closed to CUDA too.
    fn list(&self) -> Result<Vec<Card>> {
        let count = self.0.device_count().map_err(|error| failure(&error))?;
        let card = |device: Device| {
            let identity = identify(&device);
            let in_card = |instance: Device| Identity { pci: identity.pci, ..identify(&instance) };
            Card { instances: instances(&device).map(|all| all.into_iter().map(in_card).collect()), identity }
        };
        Ok((0..count.min(MOST_DEVICES))
            .map(|index| self.0.device_by_index(index))
            .filter(|device| !matches!(device, Err(NvmlError::NoPermission)))
            .map(|device| device.map(card).unwrap_or_default())
            .collect())
    }

    /// Matched by UUID, because CUDA's ordinals are not NVML's indices.
    pub fn memory(&self, identity: &Identity) -> Reading {
        let Some(uuid) = &identity.uuid else {
            return Reading::Failed(Error::unreadable("the GPU is lost, or does not give its UUID"));
        };
        match self.find(uuid).and_then(|device| self.read(&device)) {
            Ok((free_bytes, total_bytes)) => Reading::Memory { free_bytes, total_bytes },
            Err(NvmlError::NotSupported) => Reading::NotSupported,
            Err(error) => Reading::Failed(failure(&error)),
        }
    }

    /// Not every driver finds a MIG instance by its UUID.
    fn find(&self, uuid: &str) -> Result<Device<'_>, NvmlError> {
        self.0.device_by_uuid(uuid).or_else(|error| {
            let cards = (0..self.0.device_count()?.min(MOST_DEVICES))
                .filter_map(|index| self.0.device_by_index(index).ok());
            let mut all = cards.flat_map(|card| instances(&card).unwrap_or_else(|| vec![card]));
            // NotSupported is kept for the memory call, where it means an integrated GPU.
            let error = if matches!(error, NvmlError::NotSupported) { NvmlError::NotFound } else { error };
            all.find(|device| device.uuid().is_ok_and(|own| own.get(4..) == uuid.get(4..))).ok_or(error)
        })
    }

    /// The wrapper has only the second version of the call, which old drivers and WSL lack.
    fn read(&self, device: &Device) -> Result<(u64, u64), NvmlError> {
        device.memory_info().map(|memory| (memory.free, memory.total)).or_else(|error| {
            let first_version = nvml_sym(self.0.lib().nvmlDeviceGetMemoryInfo.as_ref()).map_err(|_| error)?;
            let mut memory = std::mem::MaybeUninit::zeroed();
            // SAFETY: the handle is this instance's, and `memory` is three integers, valid as zeros.
            let memory = unsafe {
                nvml_try(first_version(device.handle(), memory.as_mut_ptr()))?;
                memory.assume_init()
            };
            Ok((memory.free, memory.total))
        })
    }
}

fn identify(device: &Device) -> Identity {
    Identity {
        uuid: device.uuid().ok().map(|uuid| printable(&uuid)),
        name: device.name().ok().map(|name| printable(&name)),
        pci: device.pci_info().ok().and_then(|pci| Pci::parse(&pci.bus_id)),
    }
}

/// `None` unless MIG is on. The driver counts slots, and some are empty.
fn instances<'n>(card: &Device<'n>) -> Option<Vec<Device<'n>>> {
    card.mig_mode().ok().filter(|mode| mode.current != 0)?;
    let slots = card.mig_device_count().unwrap_or(0).min(MOST_MIG_SLOTS);
    Some((0..slots).filter_map(|slot| card.mig_device_by_index(slot).ok()).collect())
}

fn failure(error: &NvmlError) -> Error {
    Error::unreadable(format!("NVML: {error}"))
}
