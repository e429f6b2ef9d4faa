//! AMD cards on Linux, from sysfs. Its counters include graphics use, which HIP's miss.

use std::path::{Path, PathBuf};

use super::identity::{Identity, Pci};
use super::rule::{Reading, Readings};
use super::select::{Wanted, listed};
use crate::error::{Error, Result};
use crate::system::files::Files;
use crate::system::table::values;
use crate::text::printable;

/// KFD's `gfx_target_version` of the APUs, which no sysfs file marks as such.
const APU_TARGETS: [u64; 14] = [
    70000, 80001, 90002, 90012, 100103, 100303, 100305, 100306, 100307, 110003, 110500, 110501, 110502,
    110503,
];

#[derive(Clone, Default)]
struct Card {
    identity: Identity,
    /// `None` for a compute partition or a card cut into them: the counters are the whole card's.
    folder: Option<PathBuf>,
    apu: bool,
}

/// `None` if there is no AMD card, or an id names none of them.
pub(super) fn read(files: &Files, wanted: &Wanted) -> Result<Option<Readings>> {
    let (all, in_order) = cards(files)?;
    let card = match wanted {
        _ if all.is_empty() => None,
        Wanted::Uuid(_) | Wanted::Pci(_) => match wanted.pick(&all, |card| &card.identity) {
            Err(error) if error.kind() == crate::ErrorKind::NoDevice => None,
            card => Some(card?.clone()),
        },
        _ => Some(wanted.pick(&visible(files, in_order)?, |card| &card.identity)?.clone()),
    };
    let readings = |card: Card| {
        let amdgpu = memory(files, card.folder.as_deref()).unwrap_or_else(Reading::Failed);
        Readings { identity: card.identity, amdgpu, amd_apu: card.apu, ..Readings::default() }
    };
    Ok(card.map(readings))
}

pub(super) fn count(files: &Files) -> Result<u32> {
    Ok(visible(files, cards(files)?.1)?.len() as u32)
}

pub(super) fn touch_files(files: &Files) {
    let (all, in_order) = cards(files).unwrap_or_default();
    let _ = visible(files, in_order);
    for card in all {
        let _ = memory(files, card.folder.as_deref());
    }
}

fn memory(files: &Files, folder: Option<&Path>) -> Result<Reading> {
    let folder =
        folder.ok_or_else(|| Error::unreadable("amdgpu has no memory counters for a compute partition"))?;
    let counter = |name| files.number(folder.join(name))?.ok_or_else(|| files.missing(folder.join(name)));
    let (total_bytes, used_bytes) = (counter("mem_info_vram_total")?, counter("mem_info_vram_used")?);
    Ok(Reading::Memory { free_bytes: total_bytes.saturating_sub(used_bytes), total_bytes })
}

/// Every card in bus order, and those that ROCm can use in its order.
fn cards(files: &Files) -> Result<(Vec<Card>, Vec<Card>)> {
    let mut all = Vec::new();
    for (_, folder) in numbered(files, "/sys/class/drm", "card")? {
        let folder = folder.join("device");
        if files.exists(folder.join("mem_info_vram_total")) {
            all.push(describe(files, folder)?);
        }
    }
    all.sort_by_key(|card| card.identity.pci);

    let nodes = numbered(files, "/sys/class/kfd/kfd/topology/nodes", "")?;
    let mut in_order = if nodes.is_empty() { all.clone() } else { Vec::new() };
    for (_, node) in nodes {
        let path = node.join("properties");
        let keys = ["simd_count", "cpu_cores_count", "gfx_target_version", "domain", "location_id"];
        let [simds, cores, target, domain, location] = match files.parse(&path, |text| values(text, keys)) {
            // A container is refused the nodes of cards that it was not given.
            Err(_) if files.is_forbidden(&path) => continue,
            properties => properties?.unwrap_or_default().map(|value| value.unwrap_or(0)),
        };
        if simds > 0 {
            let [.., bus, slot] = location.to_be_bytes();
            let pci = Some(Pci { domain: domain as u32, bus, device: slot >> 3, function: slot & 7 });
            let card = all.iter_mut().find(|card| card.identity.pci == pci).map(|card| {
                card.apu = cores > 0 || APU_TARGETS.contains(&target);
                card.clone()
            });
            in_order.push(card.unwrap_or_default());
        }
    }
    Ok((all, in_order))
}

fn numbered(files: &Files, parent: &str, prefix: &str) -> Result<Vec<(u32, PathBuf)>> {
    let number =
        |path: PathBuf| Some((path.file_name()?.to_str()?.strip_prefix(prefix)?.parse().ok()?, path));
    let mut found: Vec<_> = files.folders(parent)?.into_iter().filter_map(number).collect();
    found.sort();
    Ok(found)
}

fn describe(files: &Files, folder: PathBuf) -> Result<Card> {
    // Many cards lack these files, and a sleeping one can refuse them.
    let line = |name| files.parse(folder.join(name), |text| Ok(printable(text.trim()))).ok().flatten();
    let line = |name| line(name).filter(|text: &String| !text.is_empty());
    let address =
        |text: &str| Ok(text.lines().find_map(|line| Pci::parse(line.strip_prefix("PCI_SLOT_NAME=")?)));
    let identity = Identity {
        uuid: line("unique_id").map(|id| format!("GPU-{id}")),
        name: line("product_name"),
        pci: files.parse(folder.join("uevent"), address)?.flatten(),
    };
    let is_whole = line("current_compute_partition").is_none_or(|mode| mode == "SPX");
    Ok(Card { identity, folder: is_whole.then_some(folder), apu: false })
}

/// HIP filters what ROCr leaves, and reads CUDA's variable where its own is unset.
fn visible(files: &Files, mut cards: Vec<Card>) -> Result<Vec<Card>> {
    if cards.is_empty() {
        return Ok(cards);
    }
    let hip = match files.variable("HIP_VISIBLE_DEVICES")? {
        None => files.variable("CUDA_VISIBLE_DEVICES")?,
        set => set,
    };
    for list in [files.variable("ROCR_VISIBLE_DEVICES")?, hip].into_iter().flatten() {
        let positions = listed(&list, cards.len(), &cards, |card| &card.identity);
        cards = positions.into_iter().filter_map(|(at, _)| cards.get(at).cloned()).collect();
    }
    Ok(cards)
}
