mod azure_source;
mod components;
mod diff;
mod matrix;
mod triage;
mod windows;
