//! As much of the shell language as it takes to read a checkout without running it.

pub mod rules;
pub mod words;
