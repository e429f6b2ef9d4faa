//! How devices are named.

use std::fmt;

#[derive(Debug, Clone, Default)]
pub(super) struct Identity {
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub pci: Option<Pci>,
}

impl Identity {
    pub fn is_whole(&self) -> bool {
        self.uuid.is_some() && self.name.is_some() && self.pci.is_some()
    }

    pub fn is_mig(&self) -> bool {
        self.uuid.as_ref().is_some_and(|uuid| uuid.starts_with("MIG-"))
    }

    pub fn uuid_starts_with(&self, prefix: &str) -> bool {
        let start = self.uuid.as_ref().and_then(|uuid| uuid.get(..prefix.len()));
        start.is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pci {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl Pci {
    /// `[domain:]bus:device[.function]` in hex. NVML writes eight digits of domain, sysfs four.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, function) = text.split_once('.').unwrap_or((text, "0"));
        let mut parts = address.rsplitn(3, ':');
        let byte = |part: &str| u8::from_str_radix(part, 16).ok();
        let (device, bus) = (byte(parts.next()?)?, byte(parts.next()?)?);
        let domain = u32::from_str_radix(parts.next().unwrap_or("0"), 16).ok()?;
        Some(Self { domain, bus, device, function: byte(function)? })
    }
}

impl fmt::Display for Pci {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}
