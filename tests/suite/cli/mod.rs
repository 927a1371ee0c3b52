mod azure_settings;
mod in_pipeline;
mod linux;
mod matrix;
mod node;
mod release;
mod triage;
mod windows;
