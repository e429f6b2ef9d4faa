//! The back end for any maker's GPU on Windows: DXGI's budget, and the counters for other processes' use.

mod address;
mod counters;
mod dxgi;

use std::borrow::Cow;

use once_cell::unsync::OnceCell;

use super::back_end::{BackEnd, Call, Miss, Numbered};
use super::identity::{AMD, INTEL, Identity, NVIDIA};
use super::reading::{Bound, Memory, Pool, Reading, Wddm};
use super::{GpuLimit, GpuSource, amd, rule};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{HostQuery, Limit, host_headroom};
use crate::warning::Warning;
use counters::Usage;
use dxgi::{Adapter, Budgets};

const UNORDERED: &str = "Windows does not list GPUs in their runtime's order: select one by its id";

pub(super) struct Windows<'a> {
    call: &'a Call<'a>,
    adapters: OnceCell<Result<Vec<Adapter>>>,
}

impl<'a> Windows<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        Self { call, adapters: OnceCell::new() }
    }

    fn adapters(&self) -> Result<&[Adapter]> {
        self.adapters.get_or_init(dxgi::adapters).as_deref().map_err(Error::clone)
    }

    /// `None` for a card that Windows does not manage, such as one in TCC mode.
    fn reading(&self, device: &Identity, earlier: &[Reading]) -> Result<Option<Reading>> {
        let mut matching = self.adapters()?.iter().filter(|adapter| adapter.identity.is_same(device));
        let Some(adapter) = matching.next() else { return Ok(None) };
        if matching.next().is_some() {
            return Err(Error::unreadable("several of Windows' adapters could be this GPU"));
        }
        let budgets = adapter.budgets()?;
        let needs_counters =
            self.call.read_both || is_integrated(adapter, &budgets) || !rule::is_settled(earlier);
        let usage = adapter.identity.luid.filter(|_| needs_counters).and_then(counters::usage);
        Ok(Some(reading(adapter, &budgets, usage)))
    }
}

impl BackEnd for Windows<'_> {
    fn vendor_id(&self) -> Option<u32> {
        None
    }

    fn devices(&self) -> Result<Cow<'_, [Identity]>, Miss> {
        Ok(self.adapters()?.iter().map(|adapter| adapter.identity.clone()).collect())
    }

    /// One maker's devices have the ordinals, and the makers come in the same order as on Linux.
    fn numbered(&self) -> Result<Numbered<'_>, Miss> {
        let mut devices = self.devices()?.into_owned();
        let has = |vendor_id: &u32| devices.iter().any(|device| device.vendor_id == *vendor_id);
        let known = [NVIDIA, AMD, INTEL].into_iter().find(has);
        let vendor_id = known.or(devices.first().map(|device| device.vendor_id)).ok_or(Miss::Absent(None))?;
        devices.retain(|device| device.vendor_id == vendor_id);
        let doubt = (devices.len() > 1).then_some(Error::fixed(ErrorKind::Ambiguous, UNORDERED));
        if vendor_id == AMD {
            devices = amd::visible::by_hip(self.call.files, devices)?;
        }
        Ok(Numbered { devices: devices.into(), doubt })
    }

    fn read(&self, device: &Identity, earlier: &[Reading]) -> Option<Reading> {
        self.reading(device, earlier).unwrap_or_else(|error| {
            let mut reading = Reading::new(GpuSource::Dxgi, Err(error));
            reading.warnings = reading.warnings.with(Warning::WddmBudgetUnknown, true);
            Some(reading)
        })
    }
}

/// A discrete card's local budget is a part of its own memory.
fn is_integrated(adapter: &Adapter, budgets: &Budgets) -> bool {
    budgets.local.budget_bytes > adapter.dedicated_bytes
}

fn reading(adapter: &Adapter, budgets: &Budgets, usage: Option<Usage>) -> Reading {
    let Budgets { local, non_local } = budgets;
    let is_integrated = is_integrated(adapter, budgets);
    // A full card's counter also holds the driver's reserve, so it may pass the size a little.
    let fits = |used_bytes: u64, size_bytes: u64| used_bytes <= size_bytes.saturating_add(size_bytes / 16);
    let counted = usage.filter(|usage| {
        fits(usage.dedicated_bytes, adapter.dedicated_bytes)
            && (!is_integrated || fits(usage.shared_bytes, adapter.shared_bytes))
    });
    let own_dedicated_bytes = local.usage_bytes.min(adapter.dedicated_bytes);
    let own =
        Usage { dedicated_bytes: own_dedicated_bytes, shared_bytes: local.usage_bytes - own_dedicated_bytes };
    let usage = counted.unwrap_or(own);

    let mut memory = Memory::with_usage(adapter.dedicated_bytes, usage.dedicated_bytes);
    let mut pool = Pool::Dedicated;
    if is_integrated {
        pool = Pool::Host { carve_out_bytes: memory.free_bytes };
        let shared = Memory::with_usage(adapter.shared_bytes, usage.shared_bytes);
        memory.free_bytes = memory.free_bytes.saturating_add(shared.free_bytes);
        memory.total_bytes = memory.total_bytes.saturating_add(shared.total_bytes);
    }
    let pinnable_bytes =
        non_local.filter(|segment| segment.budget_bytes > 0).map(|segment| segment.room_bytes());
    Reading {
        pool,
        counts_others: counted.is_some(),
        wddm: Some(Wddm { budget_bytes: local.room_bytes(), pinnable_bytes }),
        ..Reading::new(GpuSource::Dxgi, Memory::reported("DXGI", memory.free_bytes, memory.total_bytes))
    }
}

/// Windows charges a GPU allocation to commit, so that it has somewhere to page it to.
pub(super) fn commit(call: &Call) -> Result<Option<Bound>> {
    let host = host_headroom(&HostQuery { root: call.root.map(Into::into), ..HostQuery::default() })?;
    let on_commit = host
        .bounds
        .iter()
        .filter(|bound| matches!(bound.kind, Limit::Commit | Limit::Job | Limit::JobProcess));
    let room_bytes = on_commit.map(|bound| bound.headroom_bytes).min();
    Ok(room_bytes.map(|room_bytes| Bound { kind: GpuLimit::Commit, room_bytes, limit_bytes: None }))
}
