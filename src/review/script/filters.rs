//! What a shell command prints, as far as its words show it.

use super::word::{Piece, Value};

/// Programs whose output is made of their arguments and input.
const FILTERS: &str = "echo printf cat tee base64 jq sed awk tr cut envsubst gzip gunzip";

pub fn is_filter(program: &str) -> bool {
    FILTERS.split(' ').any(|filter| filter == program)
}

/// The output of any other program is named after the key that it is given, as in
/// `setting .bootstrap_token`, or else after the program.
pub fn printed_by(program: &str, arguments: &[Value], input: &Value) -> Value {
    match (program, arguments.last()) {
        ("dirname", Some(path)) => Value(vec![Piece::Without {
            value: path.clone(),
            suffix: "/*".to_owned(),
        }]),
        ("readlink" | "realpath", Some(path)) => path.clone(),
        _ if is_filter(program) => {
            let paths = jq_paths(arguments)
                .filter(|_| program == "jq")
                .map(Value::unknown);
            Value::derived(paths.chain(arguments.iter().chain([input]).cloned()))
        }
        _ => {
            let is_key = |text: &&str| !text.starts_with('-') && text.chars().all(is_in_key);
            let key = arguments.iter().filter_map(Value::plain).find(is_key);
            Value::unknown(key.unwrap_or(program))
        }
    }
}

/// `node` and `name` for `.node.name`.
pub fn jq_keys(arguments: &[Value]) -> Vec<String> {
    let paths = jq_paths(arguments).filter(|path| path.starts_with('.'));
    let keys = paths.flat_map(|path| path.split('.'));
    keys.filter(|key| !key.is_empty())
        .map(str::to_owned)
        .collect()
}

/// Such as `.node.name` and `env.TOKEN`.
fn jq_paths(arguments: &[Value]) -> impl Iterator<Item = &str> {
    let programs = arguments.iter().filter_map(Value::plain);
    let words = programs.flat_map(|text| text.split(|c| !is_in_key(c) && c != '/'));
    words.filter(|word| (word.starts_with('.') || word.starts_with("env.")) && !word.contains('/'))
}

fn is_in_key(c: char) -> bool {
    c.is_alphanumeric() || "._-".contains(c)
}
