//! Answers for a person.

pub mod gpu;
pub mod host;
pub mod kv;

use std::io::IsTerminal;

use membudget::{Error, HostInfo, Warning};

const BAR_CELLS: u128 = 48;
const LINE_WIDTH: usize = 96;

/// A part of a bar. The glyphs differ, so a bar reads the same without colour.
#[derive(Clone, Copy)]
enum Part {
    Used,
    Reclaimable,
    Free,
    Unused,
}

#[derive(Clone, Copy)]
pub struct Style {
    colour: bool,
}

impl Style {
    pub fn for_stdout() -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        // Windows' old console shows escape codes as text, and sets neither variable.
        let capable =
            std::env::var_os("TERM").map_or(std::env::var_os("WT_SESSION").is_some(), |term| term != "dumb");
        Self { colour: std::io::stdout().is_terminal() && capable && !refused }
    }

    fn paint(self, code: u8, text: &str) -> String {
        if self.colour && !text.is_empty() { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
    }

    fn bold(self, text: &str) -> String {
        self.paint(1, text)
    }

    fn cells(self, part: Part, count: usize) -> String {
        let (code, glyph) = match part {
            Part::Used => (34, "█"),
            Part::Reclaimable => (36, "▒"),
            Part::Free => (32, "░"),
            Part::Unused => (2, "·"),
        };
        self.paint(code, &glyph.repeat(count))
    }

    fn bar(self, parts: &[(Part, u64)]) -> String {
        let total = parts.iter().map(|(_, bytes)| u128::from(*bytes)).sum::<u128>().max(1);
        let (mut bar, mut sum, mut drawn) = (String::new(), 0, 0);
        for (part, bytes) in parts {
            sum += u128::from(*bytes);
            let edge = (sum * BAR_CELLS + total / 2) / total;
            bar += &self.cells(*part, (edge - drawn) as usize);
            drawn = edge;
        }
        format!("  [{bar}{}]\n", " ".repeat((BAR_CELLS - drawn) as usize))
    }

    /// A bar, and under it what each part is.
    fn bar_with_key(self, parts: &[(Part, &str, u64)]) -> String {
        let sizes: Vec<_> = parts.iter().map(|(part, _, bytes)| (*part, *bytes)).collect();
        let key = |(part, name, bytes): &(Part, &str, u64)| {
            format!("{} {name} {}", self.cells(*part, 1), crate::units::size(*bytes))
        };
        format!("{}   {}\n", self.bar(&sizes), parts.iter().map(key).collect::<Vec<_>>().join("   "))
    }

    fn warnings(self, warnings: impl Iterator<Item = Warning>) -> String {
        warnings.map(|warning| format!("  {} {}\n", self.paint(33, "!"), wrap(warning.advice()))).collect()
    }
}

fn wrap(text: &str) -> String {
    let mut lines = vec![String::new()];
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < LINE_WIDTH - 4 => {
                line.extend([if line.is_empty() { "" } else { " " }, word])
            }
            _ => lines.push(word.into()),
        }
    }
    lines.join("\n    ")
}

pub fn machine(style: Style, host: &HostInfo, gpu_report: String, failure: Option<&Error>) -> String {
    let mut parts = vec![host::summary(style, host) + &style.warnings(host.warnings.iter())];
    parts.extend((!gpu_report.is_empty()).then_some(gpu_report));
    parts.extend(failure.map(|error| format!("{}  {}\n", style.bold("GPU"), wrap(&error.to_string()))));
    parts.join("\n")
}
