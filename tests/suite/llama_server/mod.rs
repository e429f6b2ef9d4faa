//! The llama-server engine.

mod planned;
mod rules;
