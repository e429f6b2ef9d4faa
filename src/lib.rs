//! How much memory an inference engine can really take.
//!
//! - [`gpu_free`]: what this process can still allocate on a GPU.
//! - [`host_headroom`]: what it can allocate and keep resident on the host. [`host_fill`] finds that
//!   out by taking it, and a [`HostWatch`] polls it cheaply.
//! - [`kv_budget`]: what is left for the KV cache, and what fits in it, alone or in an [`Engine`].
//! - [`read_model`]: a model's layers and weights, from its files' headers.
//!
//! Queries and answers may gain fields, so start each query from its `Default`:
//!
//! ```
//! use membudget::{KvQuery, LayerRun, kv_budget};
//!
//! let mut llama = LayerRun::default();
//! (llama.layers, llama.kv_heads, llama.k_head_size, llama.v_head_size) = (32, 8, 128, 128);
//! let runs = [llama];
//!
//! let mut query = KvQuery::default();
//! query.free_bytes = 24 << 30;
//! query.weights_bytes = 16 << 30;
//! query.runs = &runs;
//! assert_eq!(kv_budget(&query)?.max_sequence_tokens, Some(65_536));
//! # Ok::<(), membudget::Error>(())
//! ```

#![warn(missing_docs)]
// A caught panic still prints, and this code lives in someone else's process.
#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::print_stderr,
    clippy::print_stdout,
    clippy::string_slice,
    clippy::todo,
    clippy::unreachable,
    clippy::unwrap_used
)]

#[cfg(not(target_pointer_width = "64"))]
compile_error!("membudget supports 64-bit targets only");

mod capture;
mod error;
#[cfg(feature = "ffi")]
mod ffi;
mod fs;
mod gpu;
mod host;
mod kv;
mod memory;
mod model;
mod named;
mod system;
mod text;
mod warning;

pub use capture::capture;
pub use error::{Error, ErrorKind};
pub use gpu::{Device, GpuDevice, GpuInfo, GpuLimit, GpuQuery, GpuSource, gpu_count, gpu_free, gpu_list};
pub use host::{
    Bound, FillInfo, FillQuery, FillStop, HostInfo, HostQuery, HostWatch, Limit, host_fill,
    host_fill_with_progress, host_headroom,
};
pub use kv::{
    Cost, Draft, ElementType, Engine, EngineFlags, FractionOf, Inventory, KvPlan, KvQuery, LayerKind,
    LayerRun, LayerWeights, Layout, Setting, kv_budget,
};
pub use model::{ModelInfo, ModelOptions, read_config, read_model, read_model_with};
pub use warning::{Warning, Warnings};
