//! Release versions, and publishing.

pub mod publish;
mod publish_info;
pub mod publish_regions;
pub mod versions;
