mod azure_source;
mod components;
mod matrix;
mod triage;
mod windows;
