//! Gathers one NVIDIA device's readings, asking each driver only what the rule will need.

use std::borrow::Cow;

use super::GpuQuery;
use super::cuda::{Cuda, CudaDevice, State};
use super::fork::InDriver;
use super::nvml::Nvml;
use super::rule::{Reading, Readings};
use super::select::{Card, CudaVariables, Visible, Wanted, among_cards};
use crate::error::{Error, ErrorKind};

/// Why no NVIDIA device was read.
pub(super) struct Miss {
    pub error: Error,
    /// The machine has no NVIDIA card in working order, so ordinals are free for another maker's.
    pub no_card: bool,
}

impl Miss {
    pub fn may_be_amd(&self, wanted: &Wanted) -> bool {
        self.no_card || (wanted.is_id() && self.error.kind() != ErrorKind::Ambiguous)
    }
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self { error, no_card: false }
    }
}

pub(super) struct Nvidia {
    cuda: State,
    _guard: InDriver,
}

impl Nvidia {
    pub fn open(query: &GpuQuery) -> Result<Self, Miss> {
        let guard = InDriver::enter()?;
        Ok(Self { cuda: Cuda::open(query.init_cuda), _guard: guard })
    }

    pub fn count(&self) -> Result<u32, Miss> {
        if let State::Ready(cuda) = &self.cuda {
            return Ok(cuda.devices.len() as u32);
        }
        Ok(Visible::new(&self.cards()?, &variables())?.devices.len() as u32)
    }

    pub fn read(&self, wanted: &Wanted, wddm: bool, read_both: bool) -> Result<Readings, Miss> {
        let mut readings = match &self.cuda {
            State::Ready(cuda) => match read_cuda(cuda, wanted) {
                // An id can name a card that is hidden from CUDA, or one that holds a MIG instance.
                Err(error) if wanted.is_id() && error.kind() == ErrorKind::NoDevice => self
                    .without_cuda(wanted)
                    .map_err(|miss| if miss.no_card { error.into() } else { miss })?,
                readings => readings?,
            },
            _ => self.without_cuda(wanted)?,
        };
        readings.wddm = wddm;
        let settled = readings.integrated == Some(true) || (!wddm && readings.cuda.usable().is_some());
        if read_both || !settled {
            readings.nvml = Nvml::open().map_or_else(Reading::Failed, |nvml| nvml.memory(&readings.identity));
        }
        Ok(readings)
    }

    fn without_cuda(&self, wanted: &Wanted) -> Result<Readings, Miss> {
        let identity = among_cards(&self.cards()?, &variables(), wanted)?;
        if let State::Ready(cuda) = &self.cuda
            && let Some(device) = cuda
                .devices
                .iter()
                .find(|device| device.identity.uuid.is_some() && device.identity.uuid == identity.uuid)
        {
            return Ok(read_device(cuda, device, cuda.current()));
        }
        let cuda = if let State::Failed(error) = &self.cuda {
            Reading::Failed(error.clone())
        } else {
            Reading::Absent
        };
        Ok(Readings { identity, cuda, ..Readings::default() })
    }

    fn cards(&self) -> Result<Cow<'static, [Card]>, Miss> {
        let error = match Nvml::open().and_then(Nvml::cards) {
            Ok(cards) if cards.is_empty() => Error::new(ErrorKind::NoDevice, "the NVIDIA driver has no card"),
            Ok(cards) => return Ok(cards),
            Err(error) => error,
        };
        // Without NVML, a CUDA driver is still a sign of a card, and "no device" would send the caller away.
        let (also, by_cuda) = match &self.cuda {
            State::Idle => {
                ("; CUDA is not initialised: allow that (MB_GPU_INIT_CUDA)".into(), ErrorKind::Unreadable)
            }
            State::Failed(cuda) => (format!("; {cuda}"), cuda.kind()),
            State::Absent | State::Ready(_) => (String::new(), ErrorKind::NoDevice),
        };
        let kind = if error.kind() == ErrorKind::Unsupported { by_cuda } else { error.kind() };
        let error = Error::new(kind, format!("no GPU found: {error}{also}"));
        Err(Miss { error, no_card: kind == ErrorKind::NoDevice })
    }
}

fn read_cuda(cuda: &Cuda, wanted: &Wanted) -> Result<Readings, Error> {
    let current = cuda.current();
    let device = match (wanted, &current) {
        (Wanted::Only, Ok(Some(device))) => device,
        (Wanted::Only, Err(error)) if cuda.devices.len() > 1 => return Err(error.clone()),
        _ => wanted.pick(&cuda.devices, |device| &device.identity)?,
    };
    Ok(read_device(cuda, device, current))
}

fn read_device(cuda: &Cuda, device: &CudaDevice, current: Result<Option<&CudaDevice>, Error>) -> Readings {
    let reading = match current {
        Ok(Some(current)) if current == device => Ok(cuda.memory()),
        Ok(_) => cuda.memory_if_active(device),
        Err(error) => Err(error),
    };
    Readings {
        identity: device.identity.clone(),
        integrated: device.integrated,
        has_context: reading.as_ref().is_ok_and(|reading| !matches!(reading, Reading::Absent)),
        cuda: reading.unwrap_or_else(Reading::Failed),
        ..Readings::default()
    }
}

/// The live ones even in a replay, as the drivers are.
fn variables() -> CudaVariables {
    let read = |name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
    CudaVariables { visible: read("CUDA_VISIBLE_DEVICES"), order: read("CUDA_DEVICE_ORDER") }
}
