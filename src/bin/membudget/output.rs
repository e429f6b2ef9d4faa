//! What a command leaves for standard output.

use serde_json::Value;

use crate::show::Style;

pub struct Output {
    pub style: Style,
    pub is_json: bool,
    pub text: String,
}

impl Output {
    /// Keeps whichever form of the answer was asked for.
    pub fn set(&mut self, json: Value, report: String) {
        self.text = if self.is_json { format!("{json:#}\n") } else { report };
    }
}
