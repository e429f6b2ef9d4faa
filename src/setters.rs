//! Chainable setters, since a struct that may gain fields cannot be written as a literal.

/// A setter for each field, under the field's name. An optional field takes its value bare.
/// `=> call(...)` also calls that method.
macro_rules! setters {
    ($($field:ident: $type:ty $(=> $also:ident($argument:expr))?,)+) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](#structfield.", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $field.into();
            $(self.$also($argument);)?
            self
        }
    )+};
}
pub(crate) use setters;

/// The same for an optional path.
macro_rules! path_setter {
    ($field:ident) => {
        #[doc = concat!("Sets [`", stringify!($field), "`](#structfield.", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, $field: impl Into<std::path::PathBuf>) -> Self {
            self.$field = Some($field.into());
            self
        }
    };
}
pub(crate) use path_setter;
