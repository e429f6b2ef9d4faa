//! Budgets.

mod command;
mod engines;
mod judges;
mod layouts;
mod ledger;
mod properties;
mod queries;
