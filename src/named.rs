//! Enums whose values have one number in C and one name in JSON, flags and Python.

use crate::error::{Error, ErrorKind, Result};
use crate::text::quoted;

macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($values:tt)+ }) => {
        $crate::named::named_enum!($(#[$meta])* $name as bits { $($values)+ });

        impl $crate::named::Coded for $name {
            const VALUES: &'static [Self] = Self::ALL;

            fn code(self) -> u32 {
                self as u32
            }
        }
    };
    // The bits of a 64-bit mask, which a 32-bit code would cut.
    ($(#[$meta:meta])* $name:ident as bits { $($(#[$doc:meta])* $variant:ident = $code:literal, $text:literal;)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* $variant = $code,)+
        }

        impl $name {
            /// Every value. Later releases may add more.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            /// The name used in JSON, on the command line and in Python.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        /// Takes a name in any letter case, and the spellings of torch and the engines.
        impl std::str::FromStr for $name {
            type Err = $crate::error::Error;

            fn from_str(text: &str) -> $crate::error::Result<Self> {
                $crate::named::find(text, Self::ALL, Self::name)
            }
        }
    };
}
pub(crate) use named_enum;

/// The number that the C header gives a value.
#[cfg_attr(not(feature = "ffi"), allow(dead_code))]
pub(crate) trait Coded: Copy + 'static {
    const VALUES: &'static [Self];

    fn code(self) -> u32;
}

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

/// The one of `all` that `text` means.
pub(crate) fn find<T: Copy>(text: &str, all: &[T], name: fn(T) -> &'static str) -> Result<T> {
    let typed = plain(text);
    let meant: Vec<T> = all.iter().copied().filter(|value| is_spelling(&typed, name(*value))).collect();
    let names = |values: &[T]| values.iter().copied().map(name).collect::<Vec<_>>();
    let cause = match meant.as_slice() {
        [only] => return Ok(*only),
        [] => format!("is not one of {}", names(all).join(", ")),
        several => format!("could mean {}", names(several).join(" or ")),
    };
    Err(Error::new(ErrorKind::InvalidArgument, format_args!("{} {cause}", quoted(text))))
}

fn is_spelling(typed: &str, name: &str) -> bool {
    let others = SPELLINGS.iter().find(|(ours, _)| *ours == name);
    typed == plain(name) || others.is_some_and(|(_, others)| others.contains(&typed))
}

/// Without capitals, punctuation, or the prefixes of `torch.float16` and `GGML_TYPE_Q8_0`.
fn plain(name: &str) -> String {
    let name = name.trim().to_ascii_lowercase();
    name.trim_start_matches("torch.").trim_start_matches("ggml_type_").replace(['-', '_', '.'], "")
}
