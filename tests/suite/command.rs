//! The `membudget` command.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::c_abi::fields;
use crate::support::gguf::Gguf;
use crate::support::gpu::{Rig, UNLIKE};
use crate::support::machine::Machine;
use crate::support::{Folder, GIB, membudget, stdout};

fn with(args: &str) -> Command {
    let mut command = membudget();
    command.args(args.split_whitespace());
    command
}

fn answer(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.arg("--json"))).unwrap()
}

/// Llama 3.1 8B's cache, with 4 GiB of weights.
fn kv(args: &str) -> (Folder, Command) {
    let folder = Folder::new();
    let mut command = with(&format!("kv {args}"));
    command.arg(folder.write("model.gguf", Gguf::new("llama", 32).tensor(0, GIB, 4 * GIB).header()));
    (folder, command)
}

#[track_caller]
fn assert_shows(text: &str, parts: &[&str]) {
    let joined = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(joined.contains(part), "no {part:?} in:\n{text}");
    }
    assert!(text.ends_with('\n') && !text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
}

#[test]
fn json_keys_are_the_c_field_names() {
    let rig = Rig::new("id=a1");
    for (args, name, extra) in [
        ("host", "mb_host_info", &[][..]),
        ("gpu --device 0", "mb_gpu_info", &[]),
        ("kv --free 1", "mb_kv_plan", &["context_tokens", "probed"]),
    ] {
        let answer = answer(&mut rig.with_drivers(with(args)));
        let keys: BTreeSet<_> = answer.as_object().unwrap().keys().map(String::as_str).collect();
        let fields = fields(name).into_iter().filter(|field| !["struct_size", "known"].contains(field));
        assert_eq!(keys, fields.chain(extra.iter().copied()).collect());
    }
}

#[test]
fn the_bare_report_shows_each_memory_with_a_bar_and_advice() {
    let rig = Rig::new("id=a1 name=Evil\x1b[2J\"Card total=24576 nvml=18432");
    let bar = format!("[{}{}]", "█".repeat(12), "░".repeat(36));
    let parts = [
        "Host",
        "reclaimable",
        "Bound by",
        "GPU 0 18.00 GiB free of 24.00 GiB",
        &bar,
        "! This process has no CUDA context",
    ];
    assert_shows(&stdout(&mut rig.with_drivers(membudget())), &parts);
    assert_eq!(answer(&mut rig.with_drivers(membudget()))["gpus"][0]["name"], "Evil\\u{1b}[2J\"Card");
}

#[test]
fn gpu_lists_every_device_in_cudas_order() {
    let rig = Rig::new(UNLIKE).set("DOUBLE_ORDER", "1 0");
    let gpus = answer(&mut rig.with_drivers(with("gpu")));
    assert_eq!(
        [&gpus[0]["name"], &gpus[1]["name"], &gpus[0]["warnings"], &gpus[0]["cuda_free_bytes"]],
        [&json!("Fast"), &json!("Slow"), &json!(["no_context"]), &Value::Null]
    );
}

#[test]
fn host_explains_each_level_and_what_it_withheld() {
    let machine = Machine::new(64.0, 50.0);
    machine.member("0::/job/step").v2("job/step", &[]);
    machine.v2(
        "job",
        &[("memory.max", 8.0), ("memory.current", 7.0), ("inactive_file", 6.0), ("file_dirty", 2.0)],
    );
    assert_shows(
        &stdout(with("host --ranks 2 --reserve 1GiB --root").arg(machine.0.path())),
        &[
            "4.99 GiB can be allocated",
            "Each of 2 ranks can take 1.99 GiB",
            "8.00 GiB 7.00 GiB 4.00 GiB 5.00 GiB the limit on cgroup /job <- binds",
            "none cgroup /job/step",
            "At best it is 6.99 GiB",
            "2.00 GiB of dirty pages",
        ],
    );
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
        let (_folder, mut command) = kv(&format!("--free 8GiB {args}"));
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

#[test]
fn sizes_and_fractions_are_read_exactly() {
    for (size, bytes) in [
        ("22.5GiB", 24_159_191_040_u64),
        ("2000MB", 2_000_000_000),
        ("1.5 kib", 1536),
        ("18446744073709551615", u64::MAX),
    ] {
        assert_eq!(answer(with("kv --free").arg(size))["kv_bytes"], bytes);
    }
    assert_eq!(answer(&mut with("kv --free 1000000 --fraction 0.29"))["kv_bytes"], 290_000);
}

#[test]
fn bad_arguments_exit_2_with_one_line_that_names_the_cause() {
    for (args, cause) in [
        ("kv --free 8G", "GiB"),
        ("kv --free 1,5GiB", "decimal point"),
        ("kv --free 1.5", "add a unit"),
        ("kv --free 99999999TiB", "overflows"),
        ("kv --free 1 --graphs-measured=-9.96GiB", "graphs-measured"),
        ("kv --free 1 --fraction 0", "above 0"),
        ("kv --free 1 --fraction 90", "at most 1"),
        ("kv --free 1 --kv-type int3", "q8_0"),
        ("kv --free 1 --sequence-tokens 5", "MODEL"),
        ("kv --free 1 --device 0", "--device"),
        ("kv --free 1 x --layers 4..4", "FROM below TO"),
        ("kv --free 1 no\x1bsuch.gguf", "such.gguf"),
        ("host --limit 0", "above 0"),
        ("host --ranks 0", "--ranks"),
        ("host --root nowhere", "not a folder"),
        ("hots\x07", "hots"),
    ] {
        let output = with(args).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), message.lines().count(), output.stdout.len()),
            (Some(2), 1, 0),
            "{args}: {message}"
        );
        assert_shows(&message, &[cause]);
    }
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(stdout(with("kv --free 1GiB").stdout(writer)), "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    use std::io::Read;
    use std::os::fd::FromRawFd;
    let shown = |no_color: &str| {
        let (mut ours, mut theirs, mut bytes) = (0, 0, [0; 4096]);
        // SAFETY: both descriptors are new, and each gets one owner.
        let [mut ours, theirs] = unsafe {
            assert_eq!(
                libc::openpty(
                    &mut ours,
                    &mut theirs,
                    std::ptr::null_mut(),
                    std::ptr::null(),
                    std::ptr::null()
                ),
                0
            );
            [ours, theirs].map(|descriptor| std::fs::File::from_raw_fd(descriptor))
        };
        let mut command = with("kv --free 1GiB");
        stdout(command.env("TERM", "xterm").env("NO_COLOR", no_color).stdout(theirs));
        let length = ours.read(&mut bytes).unwrap();
        bytes[..length].contains(&0x1b)
    };
    assert_eq!([shown(""), shown("1")], [true, false]);
}
