mod matrix;
mod triage;
mod windows;
