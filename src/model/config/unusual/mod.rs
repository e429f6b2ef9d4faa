//! What a row of the table cannot say of a family: a file for each.

pub mod cohere;
pub mod databricks;
pub mod deepseek_v4;
pub mod encoders;
pub mod exaone;
pub mod gemma4;
pub mod inkling;
pub mod kimi;
pub mod liquid;
pub mod llama;
pub mod loops;
pub mod mambas;
pub mod mimo;
pub mod minimax;
pub mod mistral;
pub mod muse;
pub mod nemotron;
pub mod olmo;
pub mod per_layer_heads;
pub mod qwen4;
pub mod recurrent_gemma;
pub mod step;
pub mod zaya;
