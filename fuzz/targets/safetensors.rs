//! A safetensors index, and a header with or without its true length before it.

#![no_main]

use membudget_fuzz::{check_model, deal, write};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (header, index) = data.split_at(data.iter().position(|byte| *byte == b'~').unwrap_or(data.len()));
    let length = (header.len() as u64).to_le_bytes();
    let length = if header.starts_with(b"{") { &length[..] } else { &[] };
    write("config.json", r#"{"n_layer": 1, "n_head": 1, "n_embd": 32}"#);
    write("a.safetensors", [length, header, &[0; 64]].concat());
    deal(index.get(1..).unwrap_or_default(), &["model.safetensors.index.json"]);
    check_model(".");
});
