//! Engines: what a named server does when it is started with its own defaults.
//!
//! An engine's file refuses the settings that the server lacks, fills in its defaults where the caller gave
//! nothing, plans with an allocator, and writes the server's flags. It is held to one version.

mod card;
mod llama_server;
mod paged;
mod sglang;
mod vllm;

use super::{KvPlan, KvQuery, Layout, Lists};
use crate::error::{Error, Result, Value};
use crate::named::named_enum;

named_enum! {
    /// A server whose defaults and costs a plan follows.
    Engine {
        /// llama.cpp's server.
        LlamaServer = 1, "llama-server";
        /// `vllm serve`.
        Vllm = 2, "vllm";
        /// SGLang's server.
        Sglang = 3, "sglang";
    }
}

impl Engine {
    pub(super) fn plan(self, query: &KvQuery, lists: Lists) -> Result<KvPlan> {
        let own_layout = match self {
            Self::LlamaServer => Layout::LlamaCpp,
            Self::Vllm => Layout::Vllm,
            Self::Sglang => Layout::Plain,
        };
        if ![Layout::default(), own_layout].contains(&query.layout) {
            let names = [Value::Name(self.name()), Value::Name(query.layout.name())];
            return Err(Error::invalid_with("the {} engine does not have the {} layout", names));
        }
        let query = &KvQuery { layout: own_layout, ..query.clone() };
        let (version, plan) = match self {
            Self::LlamaServer => {
                (llama_server::VERSION, llama_server::plan(query, lists.runs, lists.draft_runs)?)
            }
            Self::Vllm => (vllm::VERSION, vllm::plan(query, lists)?),
            Self::Sglang => (sglang::VERSION, sglang::plan(query, lists)?),
        };
        Ok(KvPlan { engine_version: Some(version), ..plan })
    }
}

/// Refuses the first of the named settings that is asked for.
fn lacks<const N: usize>(engine: Engine, settings: [(bool, &'static str); N]) -> Result<()> {
    match settings.into_iter().find(|(asked, _)| *asked) {
        Some((_, name)) => {
            Err(Error::invalid_with("{} has no {}", [Value::Name(engine.name()), Value::Name(name)]))
        }
        None => Ok(()),
    }
}
