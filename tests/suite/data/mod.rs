mod azure_source;
mod matrix;
mod triage;
mod windows;
