//! Reads a request's JSON within limits, since a small text can make a large tree.

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use std::cell::Cell;
use std::fmt;

const DEEPEST: usize = 32;
const MOST_VALUES: usize = 20_000;

/// An error quotes nothing of `body`.
pub fn object(body: &[u8]) -> Result<Value, String> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let mut reader = serde_json::Deserializer::from_slice(body);
    let seen = Cell::new(0);
    let limited = Limited {
        depth: 0,
        seen: &seen,
    };
    let value = limited.deserialize(&mut reader);
    match value.and_then(|value| reader.end().map(|()| value)) {
        Ok(value) if value.is_object() => Ok(value),
        Ok(_) => Err("the body is not a JSON object".to_owned()),
        Err(error) => Err(format!("cannot read the body as JSON: {error}")),
    }
}

#[derive(Clone, Copy)]
struct Limited<'a> {
    depth: usize,
    seen: &'a Cell<usize>,
}

impl Limited<'_> {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        let depth = self.depth + 1;
        if depth > DEEPEST {
            return Err(E::custom(format!("it has more than {DEEPEST} levels")));
        }
        Ok(Self { depth, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Limited<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        self.seen.set(self.seen.get() + 1);
        if self.seen.get() > MOST_VALUES {
            let message = format!("it has more than {MOST_VALUES} values");
            return Err(de::Error::custom(message));
        }
        reader.deserialize_any(self)
    }
}

macro_rules! visit_plain {
    ($($name:ident: $kind:ty),*) => {
        $(fn $name<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'de> Visitor<'de> for Limited<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    visit_plain!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let (inner, mut items) = (self.inner()?, Vec::new());
        while let Some(item) = list.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let (inner, mut members) = (self.inner()?, Map::new());
        while let Some(key) = map.next_key()? {
            // Go would merge two objects of one key, where others take the last.
            if members.insert(key, map.next_value_seed(inner)?).is_some() {
                return Err(de::Error::custom("an object has a key twice"));
            }
        }
        Ok(Value::Object(members))
    }
}
