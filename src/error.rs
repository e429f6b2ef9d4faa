//! The one error type.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use crate::named::named_enum;
use crate::text::{printable, shortened};

named_enum! {
    /// Failures, divided by what a caller would do next.
    ErrorKind {
        /// The query is wrong: fix the call.
        InvalidArgument = 1, "invalid_argument";
        /// No GPU driver, or no such device: carry on without it.
        NoDevice = 2, "no_device";
        /// More than one device could be meant: name one, or allow CUDA to be initialised.
        Ambiguous = 3, "ambiguous";
        /// A file or driver gave no usable reading: report it, or try again.
        Unreadable = 4, "unreadable";
        /// The platform or the model's cache is not modelled: use a figure of your own.
        Unsupported = 5, "unsupported";
        /// A bug in this library: report it.
        Internal = 6, "internal";
    }
}

/// Why a call failed. Its `Display` is one line that names the cause, free of control characters.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: Cow<'static, str>,
    /// Kept apart from the message so that a KV error needs no heap.
    run: Option<usize>,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: printable(&message.to_string()).into(), run: None }
    }

    pub(crate) const fn invalid(message: &'static str) -> Self {
        Self { kind: ErrorKind::InvalidArgument, message: Cow::Borrowed(message), run: None }
    }

    pub(crate) fn unreadable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unreadable, message)
    }

    pub(crate) fn unsupported(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self::new(self.kind, format_args!("{}: {self}", shortened(&path.to_string_lossy(), 240)))
    }

    pub(crate) fn in_run(self, run: usize) -> Self {
        Self { run: Some(run), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(run) = self.run {
            write!(f, "runs[{run}]: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
