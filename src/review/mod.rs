//! Finds what is wrong with a change before anything is built.

pub mod affected;
pub mod diff;
mod image;
mod library;
pub mod lint;
mod policy;
pub mod revision;
mod script;
pub mod targets;
