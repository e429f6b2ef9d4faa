//! `membudget kv`.

use std::process::Command;

use serde_json::json;

use crate::support::command::{answer, assert_shows, with};
use crate::support::gguf::Gguf;
use crate::support::gpu::Rig;
use crate::support::{Folder, GIB, stdout};

/// Llama 3.1 8B's cache, with 4 GiB of weights.
fn kv(args: &str) -> (Folder, Command) {
    let folder = Folder::new();
    let mut command = with(&format!("kv {args}"));
    command.arg(folder.write("model.gguf", Gguf::new("llama", 32).tensor(0, GIB, 4 * GIB).header()));
    (folder, command)
}

#[test]
fn kv_shows_the_ledger_and_a_grid() {
    let (_folder, mut command) = kv("--free 8GiB --sequence-tokens 8192");
    let parts = [
        "weights 4.00 GiB",
        "KV cache 4.00 GiB",
        "Fits: 1 x 8,192 tokens need 1.00 GiB",
        "8,192 1.00 GiB 4.00 GiB - -",
    ];
    assert_shows(&stdout(&mut command), &parts);
}

#[test]
fn kv_that_does_not_fit_exits_1_and_says_what_would() {
    let (_folder, mut command) = kv("--free 5GiB --sequence-tokens 8192 --sequences 2");
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_shows(
        &String::from_utf8(output.stdout).unwrap(),
        &["1.00 GiB short", "2 x 4,096 tokens, or 1 x 8,192"],
    );
}

#[test]
fn a_models_weights_are_used_only_for_one_rank_with_all_layers() {
    for (args, weights, warnings) in [
        ("--layers 0..32", 4 * GIB, json!([])),
        ("--layers 0..16", 0, json!(["weights_unknown"])),
        ("--tensor-parallel 2", 0, json!(["weights_unknown"])),
        ("--tensor-parallel 2 --weights 2GiB", 2 * GIB, json!([])),
    ] {
        let (_folder, mut command) = kv(&format!("--free 8GiB --activations 1 {args}"));
        let plan = answer(&mut command);
        assert_eq!((&plan["weights_bytes"], &plan["warnings"]), (&json!(weights), &warnings), "{args}");
    }
}

#[test]
fn kv_without_a_figure_probes_and_says_which() {
    let gpu = answer(&mut Rig::new("id=a1 nvml=1024").with_drivers(with("kv --weights 0")));
    assert_eq!((&gpu["probed"], &gpu["kv_bytes"]), (&json!("gpu"), &json!(GIB)));
    assert_eq!(
        answer(&mut Rig::new("").set("HIP_VISIBLE_DEVICES", "-1").with_drivers(with("kv")))["probed"],
        "host"
    );
}
