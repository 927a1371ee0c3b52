//! `vhd test`: checks a finished image against its record, and has it join a cluster.

pub mod candidate;
mod cluster;
pub mod join;
pub mod local;
mod outcome;
pub mod script;
mod windows;

pub use outcome::{Check, Outcome};
