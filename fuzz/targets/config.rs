//! config.json.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    membudget_fuzz::write("config.json", data);
    membudget_fuzz::check_model("config.json");
});
