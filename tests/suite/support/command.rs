//! Runs the command.

use std::process::Command;

use serde_json::Value;

use super::{membudget, stdout};

pub fn with(args: &str) -> Command {
    let mut command = membudget();
    command.args(args.split_whitespace());
    command
}

pub fn answer(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.arg("--json"))).unwrap()
}

#[track_caller]
pub fn assert_shows(text: &str, parts: &[&str]) {
    let joined = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(joined.contains(part), "no {part:?} in:\n{text}");
    }
    assert!(text.ends_with('\n') && !text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
}
