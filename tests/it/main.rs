//! Tests that use hydralog from outside. They share one binary, since each links DataFusion.
//!
//! Those marked `ignore` need psql, Python, Chromium, strace, promtool or PostgreSQL, as in
//! `.ci/run`.

mod access;
mod alerts;
mod answers;
mod checks;
mod cli;
mod clients;
mod collector;
mod diagnosis;
mod differential;
mod docs;
mod durability;
mod endings;
mod extension;
mod faults;
mod formats;
mod harm;
mod hosts;
mod lag;
mod long_history;
mod odd_senders;
mod outside;
mod outside_programs;
mod page;
mod places;
mod repair;
mod reports;
mod services;
mod sql;
mod staying_up;
mod support;
mod usage;
mod wire;
