//! The command's sizes and fractions, held to a floating-point reading.

#![no_main]

#[allow(dead_code)]
#[path = "../../src/bin/membudget/units.rs"]
mod units;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(bytes) = units::parse_size(text) {
        assert_eq!(units::parse_size(&bytes.to_string()), Ok(bytes));
        units::size(bytes);
    }
    if let Ok(ppm) = units::parse_fraction(text) {
        let fraction: f64 = text.trim().parse().unwrap();
        assert!((fraction * 1e6 - f64::from(ppm)).abs() <= 1.000_001);
    }
});
