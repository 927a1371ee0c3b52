//! Hands the values of a template's variables to a step.

use super::environment::Value;
use crate::import::image::{Image, StepVariables};
use crate::import::shell::words;

/// Makes `name` hold `value` in the step. A value of the job goes into the image's `vars`, so that
/// images can share the step.
pub fn bind(
    name: &str,
    value: Value,
    step: &mut StepVariables,
    image: &mut Image,
) -> Result<(), String> {
    if !words::is_name(name) {
        return Err(format!("`{name}` is not the name of a variable"));
    }
    let key = format!("vars.{name}");
    match value {
        // `vars` are name patterns, and hold one value for each image.
        Value::Known(text) if text.contains('{') || image.text(&key).is_some_and(|v| v != text) => {
            step.env.insert(name.to_owned(), text);
        }
        Value::Known(text) => {
            image.set(&key, text);
            step.vars.insert(name.to_owned());
        }
        Value::Outside(source) => drop(step.env_from.insert(name.to_owned(), source)),
        Value::Secret(_) => drop(step.secrets.insert(name.to_owned())),
        Value::Unknown(why) => return Err(why),
    }
    Ok(())
}
