//! The llama-server engine.

mod rules;
