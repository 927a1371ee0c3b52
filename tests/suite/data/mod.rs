mod matrix;
mod triage;
