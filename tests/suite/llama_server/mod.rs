//! The llama-server engine.
