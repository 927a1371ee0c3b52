//! Release versions, and publishing.

pub mod history;
pub mod publish;
mod publish_info;
pub mod publish_regions;
pub mod sig_version;
pub mod versions;
