//! Release versions, and publishing.

pub mod versions;
