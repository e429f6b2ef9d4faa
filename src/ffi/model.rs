//! `mb_model_read`.

use std::ffi::c_char;

use super::guard::guard_with_heap;
use super::layer::mb_layer_run;
use super::sized::{self, Out, growable};
use super::status::{mb_error, mb_status};
use super::{Known, check_bits, strings};
use crate::error::{Error, ErrorKind};
use crate::model::{ModelInfo, read_model};

/// `mb_model_info.known`: that field holds a figure.
pub const MB_MODEL_KNOWN_CONTEXT_TOKENS: u64 = 0x1;
/// `mb_model_info.known`: that field holds a figure.
pub const MB_MODEL_KNOWN_WEIGHTS_BYTES: u64 = 0x2;

/// What to ask of `mb_model_read`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mb_model_query {
    /// sizeof(mb_model_query).
    pub struct_size: u32,
    /// Must be 0.
    pub flags: u32,
    /// A config.json, a model folder or a GGUF. A config.json by itself shows no weights.
    pub path: *const c_char,
    /// The array to fill. With NULL and no capacity, the call only counts the runs.
    pub runs: *mut mb_layer_run,
    /// How many runs the array holds. Too few is an error; a model never has more runs than layers.
    pub run_capacity: u32,
    /// sizeof(mb_layer_run).
    pub run_stride: u32,
}
growable!(mb_model_query, 32);

/// The answer of `mb_model_read`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mb_model_info {
    /// sizeof(mb_model_info), set by the caller.
    pub struct_size: u32,
    /// How many runs the model has.
    pub run_count: u32,
    /// `MB_WARN_*` bits.
    pub warnings: u64,
    /// `MB_MODEL_KNOWN_*` bits.
    pub known: u64,
    /// Optional: the trained context length.
    pub context_tokens: u64,
    /// Optional: the whole model's tensors, as stored.
    pub weights_bytes: u64,
    /// How many layers the runs hold.
    pub layers: u32,
    /// The `model_type` of a config.json, or the architecture of a GGUF.
    pub family: [c_char; 68],
}
growable!(mb_model_info, 112);

/// Reads a model's layers, context length and weights' size from its files' headers.
/// A cache scheme that is not modelled is `MB_ERR_UNSUPPORTED`, never a guess.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_model_read(
    query: *const mb_model_query,
    out: *mut mb_model_info,
    error: *mut mb_error,
) -> mb_status {
    // SAFETY: the header asks the caller for valid pointers, and `runs` for `run_capacity` strides.
    unsafe {
        guard_with_heap(error, || {
            let (query, out) = (sized::read(query)?, Out::new(out)?);
            check_bits("flags", query.flags, 0)?;
            let stride = match (query.runs.is_null(), query.run_capacity) {
                (true, 0) => None,
                (true, _) => return Err(Error::invalid("run_capacity is set, but runs is NULL")),
                _ => Some(sized::checked_size::<mb_layer_run>("run_stride", query.run_stride)?),
            };
            let model =
                read_model(strings::path("path", query.path)?.ok_or(Error::invalid("path is NULL"))?)?;
            if let Some(stride) = stride {
                super::layer::check_fits(&model.runs, stride)?;
                if model.runs.len() > query.run_capacity as usize {
                    let message = format!(
                        "run_capacity is {}, but the model has {} runs",
                        query.run_capacity,
                        model.runs.len()
                    );
                    return Err(Error::new(ErrorKind::InvalidArgument, message));
                }
                for (at, run) in model.runs.iter().enumerate() {
                    sized::write_bytes(
                        &mb_layer_run::new(run),
                        query.runs.byte_add(at * stride).cast(),
                        stride,
                    );
                }
            }
            out.write(&model.into());
            Ok(())
        })
    }
}

/// `mb_model_read`, for `dlsym`.
pub type mb_model_read_fn = unsafe extern "C" fn(
    query: *const mb_model_query,
    out: *mut mb_model_info,
    error: *mut mb_error,
) -> mb_status;

const _: mb_model_read_fn = mb_model_read;

impl From<ModelInfo> for mb_model_info {
    fn from(model: ModelInfo) -> Self {
        let mut known = Known::default();
        Self {
            struct_size: 0,
            run_count: model.runs.len() as u32,
            warnings: model.warnings.0,
            context_tokens: known.take(MB_MODEL_KNOWN_CONTEXT_TOKENS, model.context_tokens),
            weights_bytes: known.take(MB_MODEL_KNOWN_WEIGHTS_BYTES, model.weights_bytes),
            known: known.0,
            layers: model.layers,
            family: strings::array(model.family),
        }
    }
}
