//! The C ABI's query structs, as raw bytes. Only the sizes and pointers are made true.

#![no_main]

use std::ffi::CStr;

use membudget as _;
use membudget_fuzz::{assert_printable, write};

type Call = unsafe extern "C" fn(*const u8, *mut u8, *mut u8) -> i32;

unsafe extern "C" {
    fn mb_host_headroom(query: *const u8, out: *mut u8, error: *mut u8) -> i32;
    fn mb_gpu_free(query: *const u8, out: *mut u8, error: *mut u8) -> i32;
    fn mb_kv_budget(query: *const u8, out: *mut u8, error: *mut u8) -> i32;
    fn mb_model_read(query: *const u8, out: *mut u8, error: *mut u8) -> i32;
}

const MB_ERR_INTERNAL: i32 = 6;

static TREE: std::sync::Once = std::sync::Once::new();

/// Exactly as long as it says, so that the sanitizer sees any step past it.
fn sized(bytes: &[u8], size: usize) -> Box<[u8]> {
    let mut bytes = bytes.to_vec();
    bytes.resize(size, 0);
    bytes[..4].copy_from_slice(&(size as u32).to_le_bytes());
    bytes.into()
}

fn put(query: &mut [u8], at: usize, value: &[u8]) {
    query.iter_mut().skip(at).zip(value).for_each(|(slot, byte)| *slot = *byte);
}

/// Leaves a null pointer null.
fn point(query: &mut [u8], at: usize, target: *const u8) {
    if query.iter().skip(at).take(8).any(|byte| *byte != 0) {
        put(query, at, &(target as usize).to_le_bytes());
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    TREE.call_once(|| {
        write("proc/meminfo", "MemTotal: 9000000 kB\nMemAvailable: 8000000 kB\n");
        write("proc/self/status", "VmSize: 9 kB\nVmData: 8 kB\n");
        write("config.json", include_str!("../../tests/release-1/config.json"));
    });
    let [which, size, out_size, stride, rest @ ..] = data else { return };
    let (query, tail) = rest.split_at(rest.len().min(usize::from(*size)));
    let (mut query, mut out) =
        (sized(query, usize::from(*size).max(4)), sized(&[], usize::from(*out_size) + 100));
    let (mut runs, id, here) = (Box::<[u8]>::from(tail), [tail, b"\0"].concat(), c".".as_ptr().cast());
    let array =
        [runs.len() as u32 / u32::from(*stride).max(1), u32::from(*stride)].map(u32::to_le_bytes).concat();
    let (call, pointers, array_at): (Call, _, _) = match which % 4 {
        0 => (mb_host_headroom, vec![(24, here)], None),
        1 => (mb_gpu_free, vec![(16, id.as_ptr()), (24, here)], None),
        2 => (mb_kv_budget, vec![(104, runs.as_ptr())], Some(112)),
        _ => (mb_model_read, vec![(8, here), (16, runs.as_mut_ptr().cast_const())], Some(24)),
    };
    pointers.into_iter().for_each(|(at, target)| point(&mut query, at, target));
    array_at.into_iter().for_each(|at| put(&mut query, at, &array));

    let (before, mut error) = (out.clone(), [1; 512]);
    // SAFETY: every size, count and pointer in the query is true.
    let status = unsafe { call(query.as_ptr(), out.as_mut_ptr(), error.as_mut_ptr()) };
    let message = CStr::from_bytes_until_nul(&error).unwrap().to_str().unwrap();
    assert_printable(message);
    assert!(
        status != MB_ERR_INTERNAL && (status == 0) == message.is_empty() && (status == 0 || out == before)
    );
});
