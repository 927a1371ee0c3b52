//! Sizes and times of two builds or two tests, and the limits on how much they may grow.

use crate::report::Problem;
use indicatif::HumanBytes;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Bytes,
    Seconds,
}

/// One side is missing for a step or phase that only the other has.
#[derive(Debug, Serialize)]
pub struct Measure {
    pub name: String,
    pub unit: Unit,
    pub from: Option<f64>,
    pub to: Option<f64>,
}

pub struct Reading {
    pub name: String,
    pub unit: Unit,
    pub value: f64,
}

#[derive(clap::Args)]
pub struct Limits {
    /// Fail if a build's step or a test's phase is slower by more than this
    #[arg(long, value_name = "PERCENT")]
    max_slowdown: Option<u32>,

    /// With `--max-slowdown`, let pass what is slower by no more than this
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 5,
        requires = "max_slowdown"
    )]
    noise: u32,

    /// Fail if the disk in use, or the container images, grew by more than this
    #[arg(long, value_name = "PERCENT")]
    max_growth: Option<u32>,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Bytes => HumanBytes(value as u64).to_string(),
            Self::Seconds => format!("{value:.1} s"),
        }
    }
}

pub fn side_by_side(old: &[Reading], new: &[Reading]) -> Vec<Measure> {
    let value = |side: &[Reading], name: &str| {
        let same = side.iter().filter(|reading| reading.name == name);
        same.map(|reading| reading.value)
            .reduce(|sum, value| sum + value)
    };
    let mut measures: Vec<Measure> = Vec::new();
    for Reading { name, unit, .. } in new.iter().chain(old) {
        if !measures.iter().any(|known| known.name == *name) {
            let (from, to) = (value(old, name), value(new, name));
            measures.push(Measure {
                name: name.clone(),
                unit: *unit,
                from,
                to,
            });
        }
    }
    measures
}

impl Limits {
    /// A sentence for each measure that is past its limit. A limit that has nothing to judge is
    /// refused, since it would pass for ever.
    pub fn exceeded(&self, measures: &[Measure]) -> Result<Vec<String>, Problem> {
        let mut sentences = Vec::new();
        for (flag, unit, percent, noise) in [
            (
                "--max-slowdown",
                Unit::Seconds,
                self.max_slowdown,
                self.noise,
            ),
            ("--max-growth", Unit::Bytes, self.max_growth, 0),
        ] {
            let Some(percent) = percent else {
                continue;
            };
            let of_unit = measures.iter().filter(|measure| measure.unit == unit);
            let known: Vec<_> = of_unit
                .filter_map(|measure| Some((&measure.name, measure.from?, measure.to?)))
                .collect();
            if known.is_empty() {
                return Err(Problem::new(format!("`{flag}` has nothing to compare"))
                    .help("times come from two builds or two reports of `vhd test`, and sizes from two builds or BOMs"));
            }
            for (name, from, to) in known {
                if to - from > (from * f64::from(percent) / 100.0).max(noise.into()) {
                    let (from, to) = (unit.show(from), unit.show(to));
                    sentences.push(format!(
                        "{name} went from {from} to {to}, past `{flag} {percent}`"
                    ));
                }
            }
        }
        Ok(sentences)
    }
}
