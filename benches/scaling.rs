//! Each input at a usual size, and at ten times that.

#[allow(dead_code, unused_imports)]
#[path = "../tests/suite/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use membudget::{KvQuery, kv_budget, read_model};
use support::gguf::{Gguf, array, string};
use support::machine::Machine;
use support::{Folder, full};

fn median<T>(work: impl Fn() -> T) -> Duration {
    let mut times = [(); 21].map(|()| {
        let start = Instant::now();
        std::hint::black_box(work());
        start.elapsed()
    });
    *times.select_nth_unstable(10).1
}

fn host(prepare: impl Fn(&Machine)) -> Duration {
    let machine = Machine::new(64.0, 50.0);
    prepare(&machine);
    median(|| machine.read())
}

fn model(name: &str, content: Vec<u8>) -> Duration {
    let folder = Folder::new();
    folder.write("config.json", r#"{"n_layer": 12, "n_head": 12, "n_embd": 768}"#);
    let file = folder.write(name, content);
    median(|| read_model(if name.ends_with("gguf") { &file } else { folder.path() }).unwrap())
}

fn object(count: usize, value: &str) -> String {
    (0..count).map(|at| format!(r#""model.layers.{at}.weight":{value},"#)).collect()
}

fn row(what: &str, usual: usize, time: impl Fn(usize) -> Duration) {
    let (small, large) = (time(usual), time(10 * usual));
    println!(
        "{usual:>7} {what:<22} {small:>9.1?}, ten times as many {large:>9.1?}  {:>4.1}x",
        large.div_duration_f64(small)
    );
}

fn main() {
    row("mounts, in a replay", 1000, |count| {
        host(|machine| {
            _ = machine.file("proc/self/mountinfo", "9 1 0:5 / /x rw - tmpfs x rw\n".repeat(count))
        })
    });
    row("cgroup levels", 5, |count| {
        host(|machine| {
            machine.member(&format!("0::{}", "/a".repeat(count)));
            (1..=count).for_each(|depth| _ = machine.v2(&"a/".repeat(depth), &[("memory.max", 8.0)]));
        })
    });
    row("cgroup children", 100, |count| {
        host(|machine| (0..count).for_each(|at| _ = machine.v2(&at.to_string(), &[("memory.min", 0.01)])))
    });
    row("GGUF tokens", 250_000, |count| {
        let tokens = array(8, count, &string("token").repeat(count));
        model("model.gguf", Gguf::new("llama", 32).raw("tokenizer.ggml.tokens", 9, &tokens).header())
    });
    row("GGUF layers", 100, |count| model("model.gguf", Gguf::new("llama", count as u32).header()));
    row("GGUF tensors", 1000, |count| {
        let add = |gguf: Gguf, at| gguf.tensors(&[(&format!("blk.{}.ffn_up.{at}.weight", at % 32), 32)]);
        model("model.gguf", (0..count).fold(Gguf::new("llama", 32), add).header())
    });
    row("safetensors tensors", 1000, |count| {
        let header = format!(r#"{{{}"__metadata__":{{}}}}"#, object(count, r#"{"data_offsets":[0,0]}"#));
        model("model.safetensors", [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat())
    });
    row("config.json keys", 1000, |count| {
        model(
            "config.json",
            format!(r#"{{{}"n_layer":12,"n_head":12,"n_embd":768}}"#, object(count, "1")).into(),
        )
    });
    row("layer runs", 60, |count| {
        let runs: Vec<_> = (0..count as u32).map(|at| full(1, 4 + at % 2 * 4, 128)).collect();
        median(|| {
            kv_budget(&KvQuery::default().runs(&runs).free_bytes(1 << 36).sequence_tokens(8192)).unwrap()
        })
    });
}
