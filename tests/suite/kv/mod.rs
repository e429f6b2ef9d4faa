//! Budgets.

mod command;
mod layouts;
mod ledger;
mod properties;
