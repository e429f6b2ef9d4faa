//! Names of types, layouts and engines, in any letter case and as other programs spell them.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};

/// Our names, and their spellings in torch and the engines, as `plain` leaves them.
#[rustfmt::skip]
const SPELLINGS: &[(&str, &[&str])] = &[
    ("f16", &["fp16", "float16", "half", "16bit"]),
    ("bf16", &["bfloat16"]),
    ("f32", &["fp32", "float32", "float"]),
    ("fp8", &[
        "f8", "float8", "e4m3", "e5m2", "fp8e4m3", "fp8e5m2", "fp8inc", "fp8dsmla", "float8e4m3fn", "float8e4m3fnuz",
        "float8e5m2", "float8e5m2fnuz", "8bit",
    ]),
    ("nvfp4", &["nvfp4dsmla", "4bit"]),
    ("q8_0", &["q8", "8bit"]),
    ("q5_1", &["q5"]),
    ("q5_0", &["q5"]),
    ("q4_1", &["q4"]),
    ("q4_0", &["q4", "4bit"]),
    ("llama.cpp", &["llamaserver"]),
    ("llama-server", &["llamacpp"]),
];

/// A parser for one of `all`.
pub fn named<T: Copy + Send + Sync + 'static>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    Named { all, name }
}

#[derive(Clone, Copy)]
struct Named<T: 'static> {
    all: &'static [T],
    name: fn(T) -> &'static str,
}

impl<T: Copy> Named<T> {
    fn find(&self, text: &str) -> Result<T, String> {
        let text = plain(text);
        let is_meant = |name: &str| {
            let others = SPELLINGS.iter().find(|(ours, _)| *ours == name);
            plain(name) == text || others.is_some_and(|(_, others)| others.contains(&text.as_str()))
        };
        let meant: Vec<_> = self.all.iter().copied().filter(|value| is_meant((self.name)(*value))).collect();
        let names = |values: &[T]| values.iter().copied().map(self.name).collect::<Vec<_>>();
        match meant.as_slice() {
            [only] => Ok(*only),
            [] => Err(format!("possible values: {}", names(self.all).join(", "))),
            several => Err(format!("it could mean {}", names(several).join(" or "))),
        }
    }
}

impl<T: Copy + Send + Sync + 'static> TypedValueParser for Named<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<T, clap::Error> {
        let named = *self;
        (move |text: &str| named.find(text)).parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.all.iter().map(|value| PossibleValue::new((self.name)(*value)))))
    }
}

/// Without capitals, punctuation, or the prefixes of `torch.float16` and `GGML_TYPE_Q8_0`.
fn plain(name: &str) -> String {
    let name = name.trim().to_ascii_lowercase();
    name.trim_start_matches("torch.").trim_start_matches("ggml_type_").replace(['-', '_', '.'], "")
}
