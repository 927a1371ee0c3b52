mod azure_settings;
mod in_pipeline;
mod matrix;
mod triage;
mod windows;
