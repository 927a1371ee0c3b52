//! A build's record as SLSA provenance, in an in-toto statement. `docs/provenance.md` defines its build type.

use super::record::{self, BaseUsed, ComponentUsed, Record};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use url::Url;

pub const FILE_NAME: &str = "provenance.intoto.json";

/// `sha256` is that of the record's own file.
pub fn statement(record: &Record, sha256: &str) -> Value {
    let mut own = json!({ "name": record::FILE_NAME, "digest": { "sha256": sha256 } });
    // A subject needs a digest, and Azure gives none of a gallery version.
    if let Some(candidate) = &record.candidate {
        own["annotations"] = json!({ "candidate": candidate.id, "location": candidate.location });
    }
    let outputs = record.outputs.iter();
    let outputs =
        outputs.map(|(name, it)| json!({ "name": name, "digest": { "sha256": it.sha256 } }));
    without_blanks(json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": Vec::from_iter(outputs.chain([own])),
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": urn(&["build", "v1"]),
                "externalParameters": {
                    "target": record.target,
                    "imageVersion": record.image_version,
                    "kubernetesVersion": record.kubernetes_version,
                    "workspace": match record.uncommitted.as_ref().map(|files| files.count) {
                        Some(0) if record.commit.is_some() => "committed",
                        Some(1..) => "modified",
                        _ => "unknown",
                    },
                    "sourceDateEpoch": record.source_date_epoch,
                    "like": record.like.as_ref().map(|like| &like.image_version),
                    "pis": record.pis.as_ref().map(|pis| &pis.name),
                },
                "internalParameters": { "fingerprint": record.fingerprint },
                "resolvedDependencies": dependencies(record),
            },
            "runDetails": {
                "builder": { "id": urn(&["builder", &record.builder]), "version": record.tools },
                "metadata": { "startedOn": record.started_at, "finishedOn": record.ended_at() },
            },
        },
    }))
}

fn dependencies(record: &Record) -> Vec<Value> {
    let commit = |name: &str, commit: &Option<String>, repository: Option<&String>| {
        let uri = repository.zip(commit.as_ref());
        let uri = uri.map(|(repository, commit)| format!("git+{repository}@{commit}"));
        json!({ "name": name, "uri": uri, "digest": { "gitCommit": commit } })
    };
    let mut all = vec![
        commit("workspace", &record.commit, record.repository.as_ref()),
        base(&record.base),
    ];
    if let Some(like) = &record.like {
        all.push(json!({ "name": "like", "digest": { "sha256": like.sha256 } }));
    }
    if let Some(parent) = record.pis.as_ref().map(|pis| &pis.parent) {
        let uri = parent.id.as_ref().map(|id| urn(&["gallery", id]));
        all.push(json!({ "name": "parent", "uri": uri, "digest": { "sha256": parent.sha256 } }));
        all.push(commit("parent workspace", &parent.commit, None));
    }
    all.extend(record.components.iter().map(download));
    // The specification allows none that has neither.
    let all = all.into_iter().map(without_blanks);
    all.filter(|it| it.get("uri").or(it.get("digest")).is_some())
        .collect()
}

fn base(base: &BaseUsed) -> Value {
    let (uri, sha256) = match base {
        BaseUsed::Bootstrap { suite, .. } => (Some(urn(&["bootstrap", suite])), None),
        BaseUsed::CloudImage { source, sha256 } => (public_url(source), Some(sha256)),
        BaseUsed::Marketplace {
            publisher,
            offer,
            sku,
            version,
        } => (
            Some(urn(&["marketplace", publisher, offer, sku, version])),
            None,
        ),
        BaseUsed::Gallery { id } => (Some(urn(&["gallery", id])), None),
    };
    json!({ "name": "base", "uri": uri, "digest": { "sha256": sha256 } })
}

fn download(component: &ComponentUsed) -> Value {
    let source = component.source.as_ref().filter(|_| !component.local);
    let uri = source.and_then(|source| match source.contains("://") {
        true => public_url(source),
        // A reference into a registry, or a path in the workspace.
        false => Some(urn(&["component", source])),
    });
    let name = format!("{} {}", component.name, component.version);
    json!({ "name": name, "uri": uri, "digest": { "sha256": component.sha256 } })
}

/// Without the parts that can hold a login or a token. `None` for a path of this machine.
pub fn public_url(text: &str) -> Option<String> {
    let mut url = Url::parse(text).ok().filter(Url::has_host)?;
    url.set_password(None).and(url.set_username("")).ok()?;
    url.set_query(None);
    url.set_fragment(None);
    Some(url.into())
}

/// For what has no address.
fn urn(parts: &[&str]) -> String {
    const ESCAPED: &AsciiSet = &(NON_ALPHANUMERIC.remove(b'-').remove(b'.'))
        .remove(b'_')
        .remove(b'/')
        .remove(b':')
        .remove(b'@');
    format!("urn:vhd:{}", utf8_percent_encode(&parts.join(":"), ESCAPED))
}

fn without_blanks(value: Value) -> Value {
    let Value::Object(members) = value else {
        return value;
    };
    let members = members
        .into_iter()
        .map(|(key, it)| (key, without_blanks(it)));
    Value::from_iter(members.filter(|(_, it)| !it.is_null() && *it != json!({})))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn released(name: &str) -> Record {
        let builds = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/fixtures/released/builds"
        );
        Record::read(format!("{builds}/{name}/build.json").as_ref()).unwrap()
    }

    #[test]
    fn a_candidate_is_named_and_given_no_digest() {
        let record = released("candidate");
        let statement = statement(&record, "ab");
        let subjects = statement["subject"].as_array().unwrap();
        assert_eq!(subjects.len(), record.outputs.len() + 1);
        let own = subjects.last().unwrap();
        assert_eq!(own["name"], "build.json");
        assert_eq!(
            own["annotations"]["candidate"],
            json!(record.candidate.unwrap().id)
        );
        let definition = &statement["predicate"]["buildDefinition"];
        assert_eq!(definition["externalParameters"]["workspace"], "unknown");
        assert_eq!(
            definition["resolvedDependencies"][0],
            json!({ "name": "base", "uri": format!("urn:vhd:marketplace:{}", record.base) })
        );
    }

    #[test]
    fn a_bake_depends_on_its_parent() {
        let record = released("bake");
        let id = record.pis.clone().unwrap().parent.id.unwrap();
        let parent = json!({ "name": "parent", "uri": format!("urn:vhd:gallery:{id}") });
        assert!(dependencies(&record).contains(&parent));
    }

    #[test]
    fn a_download_has_no_login_token_or_path_of_the_host() {
        for (source, local, uri) in [
            (
                "HTTPS://me:pw@A.test/a b?sig=1#x",
                false,
                json!("https://a.test/a%20b"),
            ),
            ("https://***@a.test/a?***", false, json!("https://a.test/a")),
            (
                "r.test:5000/a/b:1",
                false,
                json!("urn:vhd:component:r.test:5000/a/b:1"),
            ),
            ("/home/me/a", true, Value::Null),
        ] {
            let component =
                json!({ "name": "a", "version": "1", "source": source, "local": local });
            assert_eq!(
                download(&serde_json::from_value(component).unwrap())["uri"],
                uri
            );
        }
    }
}
