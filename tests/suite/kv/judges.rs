//! Plans beside what vLLM and SGLang themselves answered. `tests/engines/run` makes the tables.

use std::collections::BTreeMap;

use membudget::{
    Cost, Draft, Engine, Error, ErrorKind, KvPlan, KvQuery, ModelInfo, Warning, kv_budget, read_model,
};

use crate::support::{Folder, MIB};

type Models = BTreeMap<&'static str, ModelInfo>;

fn models() -> Models {
    let folder = Folder::new();
    let read = |line: &'static str| {
        let (name, config) = line.split_once('\t').unwrap();
        (name, read_model(folder.write("config.json", config)).unwrap())
    };
    include_str!("../../engines/models.tsv").lines().map(read).collect()
}

/// One plan, and the engine's answer or refusal.
struct Row {
    line: &'static str,
    model: &'static str,
    card: &'static str,
    values: BTreeMap<&'static str, &'static str>,
    is_refused: bool,
}

impl Row {
    fn new(line: &'static str) -> Self {
        let [model, card, settings, answer] = line.split('\t').collect::<Vec<_>>().try_into().unwrap();
        let is_refused = answer.starts_with("refused");
        let pairs = settings.split(' ').chain(answer.split(' ').filter(|_| !is_refused));
        let values = pairs.map(|pair| pair.split_once('=').unwrap()).collect();
        Self { line, model, card, values, is_refused }
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.values.get(name).map(|text| text.parse().unwrap())
    }

    fn plan(&self, models: &Models, engine: Engine, layers: (u32, u32)) -> Result<KvPlan, Error> {
        let number = |name| self.number(name).unwrap_or(0);
        let model = &models[self.model];
        let no_costs =
            KvQuery::default().weights_bytes(0).activations_bytes(0).runtime_bytes(0).reserve_bytes(0);
        let mut query = no_costs.model(model);
        (query.engine, query.gpu_name) = (Some(engine), self.card);
        (query.free_bytes, query.total_bytes) = (number("free_mib") * MIB, number("total_mib") * MIB);
        if engine == Engine::Sglang {
            (query.weights_bytes, query.resident) = (12_000 * MIB, &[Cost::Weights]);
            // Its default for an encoder is only estimated, and the table has it to the nearest millionth.
            query.fraction_ppm =
                if model.inventory.multimodal { number("fraction_ppm").saturating_sub(1) as u32 } else { 0 };
        }
        if let Some(name) = self.values.get("k_type") {
            query = query.k_type(name.parse().unwrap());
        }
        match self.values.get("draft") {
            Some(&"mtp") => (query.draft, query.draft_runs) = (Some(Draft::Mtp), &model.prediction_runs),
            Some(name) => (query.draft, query.draft_runs) = (Some(Draft::Model), &models[name].runs),
            None => (),
        }
        (query.layer_begin, query.layer_end) = layers;
        query.sequence_tokens = number("sequence_tokens");
        query.tensor_parallel = number("tensor_parallel") as u32;
        query.context_parallel = number("context_parallel") as u32;
        query.speculative_tokens = number("speculative_tokens") as u32;
        query.block_tokens = number("block_tokens") as u32;
        query.batch_tokens = number("batch_tokens") as u32;
        query.no_prefix_caching = number("no_prefix_caching") == 1;
        query.full_window = number("full_window") == 1;
        kv_budget(&query)
    }

    /// A pipeline has the pool of its poorest stage.
    fn poorest_plan(&self, models: &Models, engine: Engine) -> Result<KvPlan, Error> {
        let layers = models[self.model].layers;
        let stages = self.number("stages").unwrap_or(1) as u32;
        let ends: Vec<u32> = match self.values.get("stage_ends") {
            Some(ends) => ends.split(',').map(|end| end.parse().unwrap()).collect(),
            None => (1..=stages).map(|stage| layers * stage / stages).collect(),
        };
        let begins = [0].into_iter().chain(ends.clone());
        let plans: Result<Vec<_>, _> =
            begins.zip(ends).map(|stage| self.plan(models, engine, stage)).collect();
        Ok(plans?.into_iter().min_by_key(|plan| plan.blocks.unwrap_or(u64::MAX)).unwrap())
    }
}

/// How many plans ended each way.
#[derive(Debug, Default, PartialEq)]
struct Tally {
    agreed: usize,
    both_refused: usize,
    warned: usize,
    unmodelled: usize,
}

/// What the engine refuses must not fit, no plan may have more tokens than the engine, and a plan that
/// does not agree with it must say so.
fn judge(engine: Engine, table: &'static str, agrees: impl Fn(&Row, &KvPlan) -> bool) -> Tally {
    let (models, mut tally, mut faults) = (models(), Tally::default(), Vec::new());
    for row in table.lines().map(Row::new) {
        match row.poorest_plan(&models, engine) {
            Err(_) | Ok(KvPlan { fits: false, .. }) if row.is_refused => tally.both_refused += 1,
            Err(error) if error.kind() == ErrorKind::Unsupported => tally.unmodelled += 1,
            Ok(plan) if !row.is_refused && agrees(&row, &plan) => tally.agreed += 1,
            Ok(plan)
                if plan.warnings.contains(Warning::EngineApproximated)
                    && plan.tokens <= row.number("tokens") =>
            {
                tally.warned += 1
            }
            Ok(plan) => {
                let figures =
                    [plan.blocks, plan.tokens, plan.window_pool_tokens, plan.state_slots, plan.max_sequences];
                faults.push(format!("{}\n    {figures:?} {}", row.line, plan.engine_flags));
            }
            Err(error) => faults.push(format!("{}\n    {error}", row.line)),
        }
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
    tally
}

#[test]
fn vllms_blocks_and_tokens_are_exact() {
    let tally = judge(Engine::Vllm, include_str!("../../engines/vllm.tsv"), |row, plan| {
        plan.fits && (plan.blocks, plan.tokens) == (row.number("blocks"), row.number("tokens"))
    });
    assert_eq!(tally, Tally { agreed: 217, both_refused: 16, warned: 0, unmodelled: 0 });
}

#[test]
fn sglangs_pools_are_within_a_thousandth_and_never_above() {
    let tally = judge(Engine::Sglang, include_str!("../../engines/sglang.tsv"), |row, plan| {
        let is_close = |ours: Option<u64>, name| match (ours, row.number(name)) {
            (Some(ours), Some(theirs)) => (theirs - theirs / 1000..=theirs).contains(&ours),
            (ours, theirs) => ours == theirs,
        };
        is_close(plan.tokens, "tokens")
            && is_close(plan.window_pool_tokens, "window_tokens")
            && is_close(plan.state_slots, "state_slots")
            && plan.max_sequences <= row.number("requests")
    });
    assert_eq!(tally, Tally { agreed: 211, both_refused: 7, warned: 4, unmodelled: 11 });
}
