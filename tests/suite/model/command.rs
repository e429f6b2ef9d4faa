//! Values as people type them.

use crate::support::command::{answer, with};

#[test]
fn sizes_and_fractions_are_read_exactly() {
    for (size, bytes) in [
        ("22.5GiB", 24_159_191_040_u64),
        ("2000MB", 2_000_000_000),
        ("1.5 kib", 1536),
        ("18446744073709551615", u64::MAX),
    ] {
        assert_eq!(answer(with("kv --free").arg(size))["kv_bytes"], bytes);
    }
    assert_eq!(answer(&mut with("kv --free 1000000 --fraction 0.29"))["kv_bytes"], 290_000);
}
