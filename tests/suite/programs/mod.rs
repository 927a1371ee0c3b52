mod azure_build;
mod azure_cli;
mod azure_gc;
mod azure_publish;
pub mod azure_source;
mod downloads;
mod pipeline_schema;
mod powershell;
