//! Scripts written against release 1's command: every flag, JSON key and exit status. Never edit it.
//!
//! The parent module's `run` runs the command in tests/release-1, beside one GPU double with 21,286 MiB free.

use serde_json::{Value, json};

use super::run;

const MIB: u64 = 1 << 20;

#[track_caller]
fn answer(status: i32, args: &str) -> Value {
    let output = run(&args.split_whitespace().chain(["--json"]).collect::<Vec<_>>());
    assert_eq!(output.status.code(), Some(status), "{args}: {output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Later releases may add keys.
#[track_caller]
fn assert_holds(answer: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(answer.get(key), Some(value), "{key}");
    }
}

fn warns(answer: &Value, name: &str) -> bool {
    answer["warnings"].as_array().unwrap().contains(&json!(name))
}

#[test]
fn host() {
    let host = answer(0, "host --root capture --ranks 2 --reserve 20MiB");
    let expected = json!({
        "limited_by": "cgroup", "warnings": [], "total_bytes": 256 * MIB, "cgroup_limit_bytes": 256 * MIB,
        "host_total_bytes": 754_970_624, "host_available_bytes": 601_358_336, "cgroup_usage_bytes": 170_000_384,
    });
    assert_holds(&host, expected);
    let bytes = |key: &str| host[key].as_u64().unwrap();
    for key in ["headroom_bytes", "optimistic_bytes", "cgroup_headroom_bytes"] {
        assert!((120 * MIB..130 * MIB).contains(&bytes(key)), "{key}");
    }
    assert!((30 * MIB..40 * MIB).contains(&bytes("cgroup_reclaimable_bytes")));
    assert_eq!(bytes("share_bytes"), (bytes("headroom_bytes") - 20 * MIB) / 2);
    assert_eq!(answer(0, "host --root capture --limit 100MB")["limited_by"], "caller");
}

#[test]
fn gpu() {
    let machine = answer(0, "");
    assert!(machine["host"]["headroom_bytes"].is_u64());
    for gpu in [
        &machine["gpus"][0],
        &answer(0, "gpu")[0],
        &answer(0, "gpu --device 0 --root capture"),
        &answer(0, "gpu --device GPU-a1a1"),
        &answer(0, "gpu --device 0000:01:00.0"),
    ] {
        let expected = json!({
            "free_bytes": 21_286 * MIB, "nvml_free_bytes": 21_286 * MIB, "cuda_free_bytes": null,
            "source": "nvml", "unified": false, "pci_address": "0000:01:00.0",
        });
        assert_holds(gpu, expected);
        assert!(gpu["total_bytes"].is_u64() && gpu["uuid"].is_string() && gpu["name"].is_string());
        assert!(warns(gpu, "no_context"));
    }
    assert_holds(&answer(0, "kv --device 0"), json!({ "probed": "gpu", "kv_bytes": 21_286 * MIB }));
}

#[test]
fn ledger() {
    let plan = answer(
        0,
        "kv --free 900MiB --total 4000MiB --fraction 0.4 --fraction-of total --reserve 50MiB --weights 1000MiB
         --activations 10MiB --runtime 20MiB --graphs-estimate 999MiB --graphs-measured 30MiB --other 40MiB
         --resident weights --kv-held 100MiB",
    );
    let expected = json!({
        "start_bytes": 2000 * MIB, "allowance_bytes": 1600 * MIB, "unused_bytes": 400 * MIB, "kv_bytes": 450 * MIB,
        "weights_bytes": 1000 * MIB, "activations_bytes": 10 * MIB, "runtime_bytes": 20 * MIB,
        "graphs_bytes": 30 * MIB, "other_bytes": 40 * MIB, "reserve_bytes": 50 * MIB, "overdraft_bytes": 0,
        "shortfall_bytes": 0, "fits": true, "probed": null, "context_tokens": null, "bytes_per_token": null,
        "needed_bytes": null, "max_sequence_tokens": null, "max_sequences": null, "blocks": null,
        "block_tokens": null, "tokens": null,
    });
    assert_holds(&plan, expected);
    for (args, bytes) in [
        ("--free 100 --other 20 --fraction 0.5 --fraction-of free", 30_u64),
        ("--free 100 --other 20 --fraction 0.5 --fraction-of remainder", 40),
        ("--free 100 --other 20 --resident weights,activations,runtime,graphs,other", 100),
        ("--free 3B", 3),
        ("--free 1.5KiB", 1536),
        ("--free 22.5gib", 23_040 * MIB),
        ("--free 1TiB", 1 << 40),
        ("--free 2kB", 2_000),
        ("--free 2MB", 2_000_000),
        ("--free 2GB", 2_000_000_000),
        ("--free 2TB", 2_000_000_000_000),
    ] {
        assert_eq!(answer(0, &format!("kv {args}"))["kv_bytes"], bytes, "{args}");
    }
}

#[test]
fn cache() {
    let plan = |args| answer(0, &format!("kv config.json --free 1GiB --sequence-tokens 8192 {args}"));
    let expected = json!({
        "context_tokens": 32_768, "bytes_per_token": 6144, "needed_bytes": 48 * MIB, "max_sequences": 21,
        "max_sequence_tokens": 174_752, "blocks": 10_922, "block_tokens": 16, "tokens": 174_752,
    });
    assert_holds(&plan("--full-window --block-tokens 16"), expected);
    assert!(warns(&plan(""), "weights_unknown"));
    for (args, kib) in [
        ("--layout plain --sequences 2", 21_504),
        ("--layers 5..6 --tensor-parallel 2", 8192),
        ("--layout llama.cpp", 13_312),
        ("--layout llama.cpp --batch-tokens 256 --no-flash-attention", 12_032),
        ("--layout llama.cpp --sequences 2 --kv-unified", 24_064),
        ("--layout vllm --no-prefix-caching", 21_088),
        ("--k-type f32 --v-type fp8", 13_440),
    ] {
        assert_eq!(plan(args)["needed_bytes"], kib * 1024, "{args}");
    }
    let names = ["f16", "bf16", "f32", "fp8", "nvfp4", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"];
    for (name, bytes_in_32) in names.into_iter().zip([64, 64, 128, 32, 18, 34, 24, 22, 20, 18, 18]) {
        let plan = answer(0, &format!("kv config.json --free 1GiB --kv-type {name}"));
        assert_eq!(plan["bytes_per_token"], 96 * bytes_in_32, "{name}");
    }
}

#[test]
fn exit_statuses() {
    let short = answer(1, "kv config.json --free 1MiB --layout llama.cpp --sequence-tokens 8192");
    assert_holds(&short, json!({ "fits": false, "shortfall_bytes": 12 * MIB }));
    for args in ["--help", "-h", "--version", "-V", "help kv", "host", "gpu", "kv --free 1"] {
        let output = run(&args.split(' ').collect::<Vec<_>>());
        assert!(output.status.code() == Some(0) && !output.stdout.is_empty(), "{args}: {output:?}");
    }
    for args in ["no-such-command", "gpu --device 7", "host --root nowhere", "kv nothing.gguf --free 1"] {
        let output = run(&args.split(' ').collect::<Vec<_>>());
        let lines = String::from_utf8_lossy(&output.stderr).lines().count();
        assert_eq!((output.status.code(), lines, output.stdout.len()), (Some(2), 1, 0), "{args}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn capture() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    assert_eq!(run(&["capture", path, "--json"]).stdout, b"{}\n");
    assert_eq!(run(&["host", "--root", path]).status.code(), Some(0));
}
