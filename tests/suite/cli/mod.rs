mod in_pipeline;
mod matrix;
mod triage;
mod windows;
