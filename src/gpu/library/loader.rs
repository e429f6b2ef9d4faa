//! What the process has loaded, asked of the loader without a search.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static LOADED_IN: AtomicU32 = AtomicU32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    LOADED_IN.store(std::process::id(), Relaxed);
}

/// The walk takes a lock that glibc does not reset at a fork, and an unwinder may have held it then.
fn may_walk() -> bool {
    LOADED_IN.load(Relaxed) == std::process::id()
}

/// How many libraries the process has ever loaded. A forked child cannot tell.
pub fn loads() -> Option<u64> {
    if !may_walk() {
        return None;
    }
    let mut loads = None;
    any(&mut |library| loads.replace(library.dlpi_adds).is_none());
    loads
}

/// Whether a loaded file's name may start so.
pub fn may_have(start: &str) -> bool {
    if !may_walk() {
        return true;
    }
    any(&mut |library| {
        // SAFETY: the loader gives a string or null.
        let path = (!library.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(library.dlpi_name) });
        let name = path.unwrap_or_default().to_bytes().rsplit(|byte| *byte == b'/').next();
        name.is_some_and(|name| name.starts_with(start.as_bytes()))
    })
}

type Test<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;

fn any(mut test: Test) -> bool {
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, test: *mut c_void) -> c_int {
        // SAFETY: the loader passes its own entry, and the pointer given below.
        unsafe { (*test.cast::<Test>())(&*library).into() }
    }
    // SAFETY: `test` outlives the walk.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut test).cast()) != 0 }
}
