//! A GGUF header, alone and as the first of two shards.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    membudget_fuzz::write("model-00001-of-00002.gguf", data);
    membudget_fuzz::write("model-00002-of-00002.gguf", data);
    membudget_fuzz::check_model("model-00001-of-00002.gguf");
});
