//! Linux's list of graphics devices, which AMD's and Intel's back ends share.

use std::path::{Path, PathBuf};

use super::identity::Pci;
use crate::error::Result;
use crate::memory;
use crate::system::files::Files;

/// A folder of /sys/class/drm, such as `card0` or `renderD128`.
pub(super) struct Node {
    pub number: u32,
    /// The PCI device's folder.
    pub device: PathBuf,
    pub driver: String,
    pub pci: Option<Pci>,
}

pub(super) fn nodes(files: &Files, prefix: &str) -> Result<Vec<Node>> {
    let mut nodes = Vec::new();
    for (number, folder) in numbered(files, "/sys/class/drm", prefix)? {
        let device = folder.join("device");
        let parse = |text: &str| {
            let value = |key| text.lines().find_map(|line| line.strip_prefix(key));
            let driver = value("DRIVER=").filter(|name| name.len() < 64).unwrap_or_default();
            Ok((driver.to_owned(), value("PCI_SLOT_NAME=").and_then(Pci::parse)))
        };
        let (driver, pci) = files.parse(device.join("uevent"), parse)?.unwrap_or_default();
        memory::push(&mut nodes, Node { number, device, driver, pci })?;
    }
    Ok(nodes)
}

/// The folders whose names are `prefix` and a number, in that order. Windows has none but a replay's.
pub(super) fn numbered(files: &Files, parent: &str, prefix: &str) -> Result<Vec<(u32, PathBuf)>> {
    let number = |path: &Path| path.file_name()?.to_str()?.strip_prefix(prefix)?.parse().ok();
    let mut found = Vec::new();
    if cfg!(target_os = "linux") || files.is_replay() {
        for path in files.folders(parent)? {
            if let Some(number) = number(&path) {
                memory::push(&mut found, (number, path))?;
            }
        }
    }
    found.sort_unstable();
    Ok(found)
}

pub(super) fn render_node(minor: u64) -> PathBuf {
    format!("/dev/dri/renderD{minor}").into()
}

/// Whether the process may use a render node. A container sees every card in sysfs, but has only its own nodes.
pub(super) fn is_open(files: &Files, node: &Path) -> bool {
    #[cfg(unix)]
    if !files.is_replay() {
        let path = std::ffi::CString::new(node.as_os_str().as_encoded_bytes()).unwrap_or_default();
        // SAFETY: the path ends with a NUL. Opening the node instead would wake a sleeping card.
        let is_open = unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) } == 0;
        if is_open {
            files.keep(node, b"");
        }
        return is_open;
    }
    files.exists(node)
}
