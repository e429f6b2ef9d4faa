//! Which device a query means. Pure: it is given the devices and the variables.

use super::Device;
use super::identity::{Identity, Pci};
use crate::error::{Error, ErrorKind, Result};
use crate::text::quoted;

const HOW_TO_MAP: &str = "select it by UUID or PCI address, or let CUDA be initialised (MB_GPU_INIT_CUDA)";

#[derive(Debug)]
pub(super) enum Wanted<'a> {
    Only,
    Ordinal(u32),
    Uuid(&'a str),
    Pci(Pci),
}

impl<'a> Wanted<'a> {
    pub fn new(device: &'a Device) -> Result<Self> {
        match device {
            Device::Current => Ok(Self::Only),
            Device::Ordinal(ordinal) => Ok(Self::Ordinal(*ordinal)),
            Device::Id(id) if is_uuid(id.trim()) => Ok(Self::Uuid(id.trim())),
            Device::Id(id) => Pci::parse(id.trim()).map(Self::Pci).ok_or_else(|| {
                let forms = "a UUID (GPU-... or MIG-...) nor a PCI address (0000:01:00.0)";
                Error::new(
                    ErrorKind::InvalidArgument,
                    format!("the device {} is neither {forms}", quoted(id)),
                )
            }),
        }
    }

    pub fn is_id(&self) -> bool {
        matches!(self, Self::Uuid(_) | Self::Pci(_))
    }

    /// Picks among the devices visible to the process, or by id among any.
    pub fn pick<'d, T>(&self, devices: &'d [T], identity: impl Fn(&T) -> &Identity) -> Result<&'d T> {
        let matches = |(at, device): &(usize, &T)| match self {
            Self::Only => true,
            Self::Ordinal(ordinal) => *at == *ordinal as usize,
            Self::Uuid(prefix) => identity(device).uuid_starts_with(prefix),
            Self::Pci(pci) => identity(device).pci == Some(*pci),
        };
        let mut found = devices.iter().enumerate().filter(matches);
        let count = devices.len();
        let (kind, message) = match (found.next(), found.next(), self) {
            (Some((_, device)), None, _) => return Ok(device),
            (None, _, Self::Only) => (ErrorKind::NoDevice, "no GPU is visible to this process".into()),
            (None, _, Self::Ordinal(n)) => {
                (ErrorKind::NoDevice, format!("no GPU {n}: this process sees {count}"))
            }
            (None, _, Self::Uuid(id)) => (ErrorKind::NoDevice, format!("no GPU has the UUID {}", quoted(id))),
            (None, _, Self::Pci(pci)) => (ErrorKind::NoDevice, format!("no GPU is at {pci}")),
            (_, _, Self::Uuid(id)) => {
                (ErrorKind::Ambiguous, format!("several UUIDs start with {}: give more of it", quoted(id)))
            }
            (_, _, Self::Pci(pci)) => {
                (ErrorKind::Ambiguous, format!("several devices are at {pci}: select one by UUID"))
            }
            _ => (
                ErrorKind::Ambiguous,
                format!(
                    "{count} GPUs are visible and none is current: select one by ordinal, UUID or PCI address"
                ),
            ),
        };
        Err(Error::new(kind, message))
    }
}

fn is_uuid(text: &str) -> bool {
    let has = |kind: &str| text.get(..4).is_some_and(|start| start.eq_ignore_ascii_case(kind));
    text.len() > 4 && (has("GPU-") || has("MIG-"))
}

/// A physical card as NVML lists it, in bus order.
#[derive(Debug, Clone, Default)]
pub(super) struct Card {
    pub identity: Identity,
    /// Its instances, if MIG is on.
    pub instances: Option<Vec<Identity>>,
}

impl Card {
    /// What a process can run on.
    fn devices(&self) -> &[Identity] {
        self.instances.as_deref().unwrap_or(std::slice::from_ref(&self.identity))
    }
}

/// `CUDA_VISIBLE_DEVICES` and `CUDA_DEVICE_ORDER`.
pub(super) struct CudaVariables {
    pub visible: Option<String>,
    pub order: Option<String>,
}

/// What CUDA would list if it were initialised.
pub(super) struct Visible<'c> {
    pub devices: Vec<&'c Identity>,
    /// Whether `devices` are the right ones in the right order, and not just the right number.
    mapped: bool,
}

impl<'c> Visible<'c> {
    pub fn new(cards: &'c [Card], variables: &CudaVariables) -> Result<Self> {
        let name = |card: &'c Card| card.identity.name.as_ref();
        let alike = cards.len() < 2
            || cards.iter().all(|card| name(card).is_some() && name(card) == cards.first().and_then(name));
        // CUDA puts the fastest first, by a measure that only it knows.
        let in_bus_order = alike || variables.order.as_deref() == Some("PCI_BUS_ID");
        let instances = cards.iter().flat_map(|card| card.instances.iter().flatten());
        let named: Vec<_> = cards.iter().map(|card| &card.identity).chain(instances).collect();
        let listed = match &variables.visible {
            Some(list) => listed(list, cards.len(), &named, |identity| identity),
            None => (0..cards.len()).map(|at| (at, true)).collect(),
        };
        let mut devices = Vec::new();
        let mut has_mig = false;
        for (at, _) in &listed {
            let card = cards.get(*at);
            devices.extend(card.map_or_else(
                || named.get(*at).map_or(&[][..], |one| std::slice::from_ref(one)),
                Card::devices,
            ));
            has_mig |= card.is_none_or(|card| card.instances.is_some());
        }
        if has_mig && devices.len() > 1 {
            let cause = "which MIG instances CUDA shows depends on the driver";
            return Err(Error::new(ErrorKind::Ambiguous, format!("{cause}: {HOW_TO_MAP}")));
        }
        Ok(Self { devices, mapped: in_bus_order || listed.iter().all(|(_, by_index)| !by_index) })
    }
}

/// The device that `wanted` names, as CUDA would see it, without CUDA.
pub(super) fn among_cards(cards: &[Card], variables: &CudaVariables, wanted: &Wanted) -> Result<Identity> {
    if wanted.is_id() {
        // A card that is cut into instances stands for them.
        let whole = wanted.pick(cards, |card| &card.identity).ok().and_then(|card| card.instances.as_ref());
        if let Some(instances) = whole {
            let Some(only) = instances.first().filter(|_| instances.len() == 1) else {
                let message =
                    format!("that card has {} MIG instances: select one by its MIG- UUID", instances.len());
                return Err(Error::new(ErrorKind::Ambiguous, message));
            };
            return Ok(only.clone());
        }
        let devices: Vec<_> = cards.iter().flat_map(Card::devices).collect();
        return wanted.pick(&devices, |device| device).map(|device| (*device).clone());
    }
    let visible = Visible::new(cards, variables)?;
    let device = wanted.pick(&visible.devices, |device| device)?;
    if !visible.mapped {
        let cause = "the cards are unlike, so only CUDA knows their order";
        return Err(Error::new(
            ErrorKind::Ambiguous,
            format!("{cause}: set CUDA_DEVICE_ORDER=PCI_BUS_ID, {HOW_TO_MAP}"),
        ));
    }
    Ok((*device).clone())
}

/// Reads a `*_VISIBLE_DEVICES` list into positions in `devices`, each with whether an index gave it.
/// Indices reach the first `indexed`. An invalid entry ends the list, and a repeat hides all.
pub(super) fn listed<T>(
    list: &str,
    indexed: usize,
    devices: &[T],
    identity: impl Fn(&T) -> &Identity,
) -> Vec<(usize, bool)> {
    let mut positions: Vec<(usize, bool)> = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let mut named =
            devices.iter().enumerate().filter(|(_, device)| identity(device).uuid_starts_with(entry));
        let position = match entry.parse::<usize>() {
            Ok(index) => (index < indexed).then_some((index, true)),
            Err(_) if is_uuid(entry) => {
                named.next().filter(|_| named.next().is_none()).map(|(at, _)| (at, false))
            }
            Err(_) => None,
        };
        match position {
            Some((at, _)) if positions.iter().any(|(seen, _)| *seen == at) => return Vec::new(),
            Some(position) => positions.push(position),
            None => break,
        }
    }
    positions
}
