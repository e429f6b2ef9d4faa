//! Scripts written against release 2's command: every flag and JSON key that it added. Never edit it.
//!
//! The parent module's `command` is the command in this folder, beside one GPU double with 21,286 MiB free.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::command;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

#[track_caller]
fn answer(args: &str) -> Value {
    let output = command().args(args.split_whitespace()).arg("--json").output().unwrap();
    assert_eq!(output.status.code(), Some(0), "{args}: {output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Later releases may add keys.
#[track_caller]
fn assert_holds(answer: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(answer.get(key), Some(value), "{key}");
    }
}

#[test]
fn host() {
    assert_eq!(answer("host --root capture")["huge_page_headroom_bytes"], 16 * MIB);
    // The limit is less than this machine already uses, so nothing is taken.
    let measured = answer("host --measure --limit 1M");
    assert!(measured["measured_bytes"] == 0 && measured["stopped_by"].is_string());

    let args = ["host", "--root", "capture", "--watch", "0.01", "--json"];
    let mut watch = command().args(args).stdout(Stdio::piped()).spawn().unwrap();
    for line in BufReader::new(watch.stdout.take().unwrap()).lines().take(2) {
        assert_eq!(serde_json::from_str::<Value>(&line.unwrap()).unwrap()["limited_by"], "cgroup");
    }
    assert_eq!(watch.wait().unwrap().code(), Some(0));
}

#[test]
fn gpu() {
    let gpus = answer("gpu --root capture");
    assert_holds(&gpus[0], json!({ "ordinal": 0, "vendor_id": 0x10de, "optimistic_bytes": null }));
    let expected = json!({
        "id": "0000:03:00.0", "ordinal": null, "vendor_id": 0x1002, "source": "amdgpu", "free_bytes": 5 * GIB,
        "limited_by": "driver", "pinnable_bytes": null,
    });
    assert_holds(&gpus[1], expected);
    if cfg!(target_os = "linux") {
        assert_holds(&gpus[2], json!({ "source": "intel", "limited_by": "dmem", "free_bytes": 2 * GIB }));
    }
}

#[test]
fn model() {
    let plan = answer("kv model.gguf --free 1G --header-only --projector projector.gguf --layers 0..1");
    assert_holds(&plan, json!({ "weights_bytes": 512, "layout": "plain", "engine": null, "engine_flags": null }));
    let expected = json!({
        "family": "llama", "layers": 2, "context_tokens": 8192, "weights_bytes": 832, "path": "model.gguf",
        "projector_path": "projector.gguf",
    });
    assert_holds(&plan["model"], expected);
    let layer = json!({ "layer_bytes": 192, "expert_bytes": 0, "kv_projection_bytes": 64, "unsplit_bytes": 32 });
    assert_holds(&plan["model"]["layer_weights"][1], layer);
    let inventory = json!({
        "embedding_bytes": 256, "output_bytes": 128, "tied_output_bytes": 0, "layer_bytes": 384, "expert_bytes": 0,
        "kv_projection_bytes": 128, "unsplit_bytes": 64, "prediction_bytes": 0, "projector_bytes": 64,
        "other_bytes": 0, "context_tokens": 8192, "hidden_size": 4096, "vocabulary_size": 32_000, "heads": 32,
        "head_size": 128, "ffn_size": 14_336, "experts": 0, "experts_used": 0, "expert_size": 0,
        "layer_embedding_size": 0, "prediction_layers": 0, "multimodal": true, "no_flash_attention": false,
        "kv_type": null,
    });
    assert_holds(&plan["model"]["inventory"], inventory);
}

#[test]
fn typed_values() {
    let plan = answer("kv model.gguf --free 2Gi --fraction 50% --sequence-tokens 4k --kv-type torch.bfloat16");
    let expected = json!({
        "allowance_bytes": GIB, "sequence_tokens": 4096, "sequences": 1, "k_type": "bf16", "v_type": "bf16",
    });
    assert_holds(&plan, expected);
    let plan = answer("kv --device cpu --root capture --ranks 2 --limit 1G");
    assert!(plan["probed"] == "host" && (120 * MIB..128 * MIB).contains(&plan["kv_bytes"].as_u64().unwrap()));
}

#[test]
fn engines() {
    let plan = |args| answer(&format!("kv config.json --free 20G --weights 4G --sequence-tokens 8,192 {args}"));
    let vllm = plan(
        "--engine vllm --gpu-name H100 --runtime 0 --reserve 0 --draft mtp --speculative-tokens 2
         --tensor-parallel 4 --context-parallel 2",
    );
    assert_holds(&vllm, json!({ "engine": "vllm", "layout": null, "kv_bytes": 16 * GIB, "host_bytes": null }));
    assert!(vllm["engine_version"].is_string() && vllm["engine_flags"].is_string() && vllm["concurrency_ppm"].is_u64());
    let sglang = plan("--engine sglang");
    assert!(sglang["state_slots"].is_u64() && sglang.get("window_pool_tokens") == Some(&Value::Null));
    for place in ["--host-free 16G", "--integrated-gpu", "--device cpu --commit-limited"] {
        let args = format!("--engine llama-server --draft model.gguf --prompt-cache 1G --context-checkpoints 2 {place}");
        let server = answer(&format!("kv config.json --free 20G --sequence-tokens 8k {args}"));
        assert_holds(&server, json!({ "prompt_cache_bytes": GIB, "context_checkpoints": 2 }));
        assert!(server["host_bytes"].is_u64() && server["max_prompt_cache_bytes"].is_u64());
    }
}

#[test]
fn flags() {
    let run = |free| {
        let output = command().args(["kv", "model.gguf", "--engine", "llama-server", "--flags", "--free", free]).output();
        output.map(|output| (output.status.code(), String::from_utf8(output.stdout).unwrap())).unwrap()
    };
    let (status, line) = run("20G");
    assert!(status == Some(0) && line.starts_with("--model model.gguf ") && line.lines().count() == 1, "{line}");
    assert_eq!(run("1M"), (Some(1), String::new()));
}
