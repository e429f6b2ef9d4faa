//! Budgets.

mod command;
mod engines;
mod layouts;
mod ledger;
mod properties;
