mod pipeline_schema;
mod powershell;
