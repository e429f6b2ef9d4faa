//! Windows' performance counters, which hold every process's use of an adapter.

use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use windows_sys::Win32::System::Performance::{
    PDH_CSTATUS_NEW_DATA, PDH_CSTATUS_VALID_DATA, PDH_FMT_COUNTERVALUE_ITEM_W as Item, PDH_FMT_LARGE,
    PDH_HCOUNTER, PDH_HQUERY, PDH_MORE_DATA,
};
use windows_sys::core::{PCWSTR, w};

use crate::gpu::identity::Luid;
use crate::gpu::library::Library;
use crate::memory;

type Open = unsafe extern "system" fn(PCWSTR, usize, *mut PDH_HQUERY) -> u32;
type Add = unsafe extern "system" fn(PDH_HQUERY, PCWSTR, usize, *mut PDH_HCOUNTER) -> u32;
type OnQuery = unsafe extern "system" fn(PDH_HQUERY) -> u32;
type Values = unsafe extern "system" fn(PDH_HCOUNTER, u32, *mut u32, *mut u32, *mut Item) -> u32;

#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub dedicated_bytes: u64,
    pub shared_bytes: u64,
}

struct Query {
    handle: PDH_HQUERY,
    dedicated: PDH_HCOUNTER,
    shared: PDH_HCOUNTER,
    collect: OnQuery,
    values: Values,
    _library: libloading::Library,
}

// SAFETY: PDH's handles belong to no thread, and a lock lets one use them at a time.
unsafe impl Send for Query {}

/// `None` where the counters are off, or do not know the adapter.
pub(super) fn usage(luid: Luid) -> Option<Usage> {
    // Opening takes 0.2 s, so the query is kept, and so is the fact that there is none.
    static QUERY: Mutex<Option<Option<Query>>> = Mutex::new(None);
    let mut query = QUERY.lock().unwrap_or_else(PoisonError::into_inner);
    if query.is_none() {
        *query = Some(Library::system(&["pdh.dll"]).ok()?.and_then(Query::open));
    }
    let query = query.as_ref()?.as_ref()?;
    // SAFETY: the query is open.
    if unsafe { (query.collect)(query.handle) } != 0 {
        return None;
    }
    let instance = format!("luid_0x{:08x}_0x{:08x}", luid.0 >> 32, luid.0 as u32);
    let dedicated_bytes = query.sum(query.dedicated, &instance)?;
    Some(Usage { dedicated_bytes, shared_bytes: query.sum(query.shared, &instance)? })
}

impl Query {
    fn open(library: libloading::Library) -> Option<Self> {
        let (mut handle, mut dedicated, mut shared) = (null_mut(), null_mut(), null_mut());
        // SAFETY: the prototypes are pdh.h's, the library is kept beside them, and each handle is writable.
        unsafe {
            let open = *library.get::<Open>("PdhOpenQueryW").ok()?;
            // The counters' other names are in the system's language.
            let add = *library.get::<Add>("PdhAddEnglishCounterW").ok()?;
            let close = *library.get::<OnQuery>("PdhCloseQuery").ok()?;
            let collect = *library.get::<OnQuery>("PdhCollectQueryData").ok()?;
            let values = *library.get::<Values>("PdhGetFormattedCounterArrayW").ok()?;
            if open(null(), 0, &mut handle) != 0 {
                return None;
            }
            if add(handle, w!("\\GPU Adapter Memory(*)\\Dedicated Usage"), 0, &mut dedicated) != 0
                || add(handle, w!("\\GPU Adapter Memory(*)\\Shared Usage"), 0, &mut shared) != 0
            {
                close(handle);
                return None;
            }
            Some(Self { handle, dedicated, shared, collect, values, _library: library })
        }
    }

    /// Over the instances whose names start so, of which there is one for each physical card.
    fn sum(&self, counter: PDH_HCOUNTER, start: &str) -> Option<u64> {
        let (mut bytes, mut count) = (0, 0);
        // SAFETY: with a size of 0, the call only gives the size.
        if unsafe { (self.values)(counter, PDH_FMT_LARGE, &mut bytes, &mut count, null_mut()) }
            != PDH_MORE_DATA
        {
            return None;
        }
        // The names are written after the items, in the same buffer.
        let (mut items, length) = (Vec::new(), (bytes as usize).div_ceil(size_of::<Item>()));
        memory::reserve(&mut items, length).ok()?;
        items.resize(length, Item::default());
        // SAFETY: `items` is writable for `bytes`.
        if unsafe { (self.values)(counter, PDH_FMT_LARGE, &mut bytes, &mut count, items.as_mut_ptr()) } != 0 {
            return None;
        }
        let mut sum = None;
        for item in items.get(..count as usize)? {
            // SAFETY: the name ends with a NUL inside `items`, and the value is in the form asked for.
            let (name, value) = unsafe {
                (windows::core::PCWSTR(item.szName).to_string(), item.FmtValue.Anonymous.largeValue)
            };
            if name.is_ok_and(|name| name.to_ascii_lowercase().starts_with(start)) {
                let is_valid = matches!(item.FmtValue.CStatus, PDH_CSTATUS_VALID_DATA | PDH_CSTATUS_NEW_DATA);
                let value = u64::try_from(value).ok().filter(|_| is_valid)?;
                sum = Some(value.saturating_add(sum.unwrap_or(0)));
            }
        }
        sum
    }
}
