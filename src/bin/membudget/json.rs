//! Answers as JSON. The keys are the C field names.

use membudget::Warning;
use serde_json::Value;

/// An object of `$answer`'s fields under their own names, and more.
macro_rules! fields {
    ($answer:expr => $($field:ident)*; $($more:tt)*) => {
        serde_json::json!({ $(stringify!($field): $answer.$field,)* $($more)* })
    };
}
pub(crate) use fields;

pub fn names(warnings: impl Iterator<Item = Warning>) -> Value {
    warnings.map(Warning::name).collect()
}
