pub mod azure_source;
mod downloads;
mod import;
mod lint;
mod overlap;
mod pipeline_schema;
mod powershell;
mod python;
mod released;
