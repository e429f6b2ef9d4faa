//! A folder's file names, an Ollama manifest, and the name that a model is sought by.

#![no_main]

use membudget_fuzz::{answer, check_model, write};

const CONFIG: &str = r#"{"n_layer": 1, "n_head": 1, "n_embd": 32}"#;
const SAFETENSORS: &[u8] = b"\x1c\0\0\0\0\0\0\0{\"a\":{\"data_offsets\":[0,1]}}\0";

fn point_at_the_cache() {
    for name in ["HF_HUB_CACHE", "LLAMA_CACHE", "OLLAMA_MODELS"] {
        // SAFETY: no other thread has started.
        unsafe { std::env::set_var(name, "cache") };
    }
}

libfuzzer_sys::fuzz_target!(
    init: point_at_the_cache(),
    |text: &str| {
        let mut parts = text.split('~');
        let (name, manifest) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let _ = std::fs::remove_dir_all("cache");
        write("cache/manifests/ollama.com/library/o/latest", manifest);
        write("cache/models--m/snapshots/c/config.json", CONFIG);
        // Without a separator, a name stays inside the folder.
        for file in parts.filter(|file| !file.contains('/')).take(8) {
            let _ = std::fs::write(format!("cache/models--m/snapshots/c/{file}"), SAFETENSORS);
        }
        check_model("cache/models--m");
        let options = membudget::ModelOptions::default().look_up(true).header_only(true);
        for name in ["o", name].into_iter().filter(|name| !name.starts_with('/') && !name.contains("..")) {
            answer(membudget::read_model_with(name, &options));
        }
    }
);
