//! `membudget gpu`.

use serde_json::{Value, json};

use crate::support::command::{answer, with};
use crate::support::gpu::{Rig, UNLIKE};

#[test]
fn gpu_lists_every_device_in_cudas_order() {
    let rig = Rig::new(UNLIKE).set("DOUBLE_ORDER", "1 0");
    let gpus = answer(&mut rig.with_drivers(with("gpu")));
    assert_eq!(
        [&gpus[0]["name"], &gpus[1]["name"], &gpus[0]["warnings"], &gpus[0]["cuda_free_bytes"]],
        [&json!("Fast"), &json!("Slow"), &json!(["no_context"]), &Value::Null]
    );
}
