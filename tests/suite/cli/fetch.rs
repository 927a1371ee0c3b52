//! `vhd fetch` and `vhd lock`, against servers on loopback.

use crate::support::registry::{Image, LOGIN, docker_config};
use crate::support::server::{Server, ok, response, sha256};
use crate::support::{Outcome, Project};

const FETCH: &str = "fetch debian-12-gen2";
const LOCK: &str = "vhdbuilder/vhd.lock";

/// A workspace with no components but those of `manifest`, and nothing of the host's network.
pub fn project(manifest: &str) -> Project {
    let project = Project::extending(manifest).file("parts/common/components.json", "{}");
    let project = project.env("DOCKER_CONFIG", ".docker");
    let names = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"].iter();
    names.fold(project, |project, name| {
        project.env(name, "").env(&name.to_uppercase(), "")
    })
}

pub fn tool(url: &str) -> String {
    format!(
        "[[component]]\nname = 'tool'\nversion = '1.0'\nurl = '{url}'\nplacement = 'cache'\ndirectory = '/opt'\nwhen = {{ os = 'debian' }}\n"
    )
}

fn cached_files(project: &Project) -> usize {
    let files = walkdir::WalkDir::new(project.path(".cache"))
        .into_iter()
        .flatten();
    let sizes = files.filter(|file| file.file_type().is_file());
    sizes
        .filter(|file| file.metadata().unwrap().len() > 0)
        .count()
}

#[test]
fn two_processes_download_a_file_once_and_it_then_needs_no_server() {
    let server = Server::with_files(vec![("/tool", b"tool".to_vec())]);
    let entry = tool(&server.url("/tool"));
    let project = project(&format!("{entry}sha256 = '{}'", sha256("tool")));
    project
        .vhd(&format!("{FETCH} --offline"))
        .exits(1, &["`tool` 1.0", "not in the cache"]);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| project.vhd(FETCH).succeeds());
        }
    });
    assert_eq!(server.requests().len(), 1);
    drop(server);
    let fetched = project.json(&format!("{FETCH} --offline"));
    assert_eq!(fetched[0]["components"][0]["sha256"], sha256("tool"));
}

#[test]
fn an_unlocked_download_is_asked_for_again_and_an_etag_spares_the_transfer() {
    let mut answers = vec![
        response("200 OK", "ETag: \"2\"\r\n", "new"),
        response("304 Not Modified", "", ""),
        response("200 OK", "ETag: \"1\"\r\n", "old"),
    ];
    let server = Server::start(move |_, _| answers.pop().unwrap_or_default());
    let project = project(&tool(&server.url("/tool"))).env("VHD_RETRY_SECONDS", "0");
    for bytes in ["old", "old", "new"] {
        assert_eq!(
            project.json(FETCH)[0]["components"][0]["sha256"],
            sha256(bytes)
        );
    }
    assert!(server.requests()[1].contains("if-none-match: \"1\""));
    drop(server);
    project.vhd(FETCH).exits(1, &["has changed", "--offline"]);
}

#[test]
fn a_failure_names_the_component_masks_the_token_and_caches_nothing() {
    let server = Server::start(|target, _| match &target[..4] {
        "/cut" => ok("the whole file").split_last().unwrap().1.to_vec(),
        "/bad" => ok("something else"),
        _ => response("404 Not Found", "", ""),
    });
    for (path, phrase) in [("/cut", "was cut"), ("/bad", "should be"), ("/gone", "404")] {
        let url = server.url(path);
        let entry = tool(&format!("{url}?sig=hunter22"));
        let project = project(&format!("{entry}sha256 = '{}'", sha256("the whole file")));
        let outcome = project.vhd(FETCH).exits(1, &["`tool` 1.0", &url, phrase]);
        assert!(!outcome.stderr.contains("hunter22"), "{}", outcome.stderr);
        assert_eq!(cached_files(&project), 0);
    }
}

#[test]
fn a_busy_server_is_asked_again() {
    let mut answers = vec![
        ok("tool"),
        response("429 Too Many Requests", "", ""),
        response("503 Busy", "", ""),
    ];
    let server = Server::start(move |_, _| answers.pop().unwrap());
    project(&tool(&server.url("/tool"))).vhd(FETCH).succeeds();
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_damaged_cache_is_refused_offline_and_repaired_online() {
    let server = Server::with_files(vec![("/tool", b"tool".to_vec())]);
    let project = project(&tool(&server.url("/tool")));
    let cached = format!(".cache/downloads/sha256/{}", sha256("tool"));
    project.vhd(FETCH).succeeds();
    project.write(&cached, "evil");
    project
        .vhd(&format!("{FETCH} --offline"))
        .exits(1, &["does not have its SHA-256"]);
    project.write(&cached, "evil");
    project.vhd(FETCH).succeeds();
    assert_eq!(project.read(&cached), "tool");
}

#[test]
fn the_proxy_is_asked_for_the_mirror_unless_that_is_exempt() {
    let (proxy, mirror) = (
        Server::start(|_, _| ok("tool")),
        Server::start(|_, _| ok("tool")),
    );
    let manifest = format!(
        "{}[network]\nproxy = '{}'\nmirrors = {{ 'https://files.test/a/' = '{}' }}",
        tool("https://files.test/a/tool"),
        proxy.url(""),
        mirror.url("/b"),
    );
    project(&manifest).vhd(FETCH).succeeds();
    let with_login = format!("http://builder:open%20sesame@{}", proxy.address);
    project(&manifest)
        .env("HTTP_PROXY", &with_login)
        .vhd(FETCH)
        .succeeds();
    project(&manifest)
        .env("no_proxy", "a.test, 127.0.0.1")
        .vhd(FETCH)
        .succeeds();
    let asked = proxy.requests();
    assert!(
        asked[0].starts_with(&format!("GET {} ", mirror.url("/b/tool"))),
        "{asked:?}"
    );
    assert_eq!(
        Vec::from_iter(asked.iter().map(|head| head.contains(LOGIN))),
        [false, true]
    );
    assert!(matches!(&mirror.requests()[..], [only] if only.starts_with("GET /b/tool ")));
}

#[test]
fn an_image_is_pulled_with_a_token_that_stays_with_its_registry() {
    let image = Image::new("app", &["arm64", "amd64"]);
    let (registry, storage) = image.behind_token();
    let project = project(&format!(
        "[[component]]\nimage = 'r.test/app:1'\n[network]\nmirrors = {{ 'r.test' = '{}' }}",
        registry.address
    ));
    project
        .vhd(FETCH)
        .exits(1, &["`app` 1", "401", "docker login"]);
    project.write(".docker/config.json", docker_config(registry.address));
    let fetched = project.json(FETCH);
    assert_eq!(fetched[0]["components"][0]["sha256"], image.digest()[7..]);
    let asked = storage.requests();
    assert_eq!(asked.len(), 2, "one architecture's configuration and layer");
    assert!(!asked.concat().to_lowercase().contains("authorization"));
    project.vhd("lock").succeeds();
    assert!(
        project
            .read(LOCK)
            .contains(&format!("\"r.test/app:1\" = \"{}\"", image.digest()))
    );
    drop((registry, storage));
    assert_eq!(
        project.json(&format!("{FETCH} --offline --locked")),
        fetched
    );
}

#[test]
fn the_lock_holds_a_download_until_it_is_updated() {
    let mut answers = vec![ok("new"), ok("new"), ok("old")];
    let server = Server::start(move |_, _| answers.pop().unwrap());
    let project = project(&tool(&server.url("/tool?sig=hunter22")));
    project.vhd("lock").succeeds();
    let lock = project.read(LOCK);
    assert!(
        lock.contains(&format!("sha256 = \"{}\"\nsize = 3", sha256("old"))),
        "{lock}"
    );
    assert!(!lock.contains("hunter22"));
    project.vhd("lock").succeeds();
    assert_eq!(project.read(LOCK), lock);

    let on_azure = project
        .vhd("plan debian-12-gen2 --builder azure --format json")
        .succeeds()
        .stdout;
    assert!(on_azure.contains(&sha256("old")) && !on_azure.contains("hunter22"));
    std::fs::remove_dir_all(project.path(".cache")).unwrap();
    project
        .vhd(FETCH)
        .exits(1, &[&format!("should be {}", sha256("old"))]);
    assert_eq!(
        project.json("lock --update")["changed"][0],
        server.url("/tool?***")
    );
    project.vhd(&format!("{FETCH} --locked")).succeeds();
}

#[test]
fn downloads_that_differ_only_in_their_query_do_not_share_a_hash() {
    let server = Server::start(|_, _| ok("tool"));
    let entry = tool(&server.url("/tool?arch=${CPU_ARCH}")).replace("'debian'", "'ubuntu'");
    let project = project(&entry);
    project
        .vhd("lock")
        .exits(2, &["`tool` 1.0", "differ only in their query"]);
    assert!(!project.path(LOCK).exists());
}

#[test]
fn locked_refuses_a_missing_or_stale_entry() {
    let server = Server::start(|_, _| ok("tool"));
    let project = project(&tool(&server.url("/${version}")));
    let locked = || -> Outcome { project.vhd(&format!("{FETCH} --locked")) };
    let edit = |path, from, to| project.write(path, project.read(path).replace(from, to));
    locked().exits(2, &["does not exist", "vhd lock"]);
    project.vhd("lock").succeeds();
    locked().succeeds();
    edit(LOCK, "builtin = \"", "builtin = \"0");
    locked().exits(2, &["another builtin"]);
    edit("vhdbuilder/vhd.toml", "'1.0'", "'1.1'");
    locked().exits(2, &["no entry for `tool` 1.1"]);
    edit("vhdbuilder/vhd.toml", "'debian'", "'acl'");
    locked().exits(2, &["no target uses", "/1.0"]);
    assert_eq!(project.json("lock")["removed"][0], server.url("/1.0"));
    locked().succeeds();
    edit(LOCK, "format = 1", "format = 3");
    locked().exits(2, &["vhd.lock:2", "upgrade"]);
}

#[test]
fn the_lock_pins_apt_sources_and_open_bases() {
    let project =
        project("[network]\nsnapshots = { 'http://apt.test/os' = 'http://past.test/{snapshot}' }");
    let before = project.json("plan debian-12-gen2");
    for (when, phrase) in [("2024-01-01", "YYYYMMDD"), ("29990101T000000Z", "future")] {
        project
            .vhd(&format!("lock --apt-snapshot {when}"))
            .exits(2, &[phrase]);
    }
    project
        .vhd("lock --apt-snapshot 20240101T000000Z")
        .succeeds();
    project.write(
        LOCK,
        project.read(LOCK) + "[bases]\n'Debian:debian-12:12-gen2' = '0.1.2'\n",
    );
    let pinned = project.json("plan debian-12-gen2");
    assert_eq!(
        pinned["network"]["pinned_sources"]["http://apt.test/os"],
        "http://past.test/20240101T000000Z"
    );
    assert_eq!(pinned["settings"]["base"]["version"], "0.1.2");
    assert_ne!(pinned["fingerprint"], before["fingerprint"]);
    project.vhd("lock --apt-snapshot none").succeeds();
    assert_eq!(
        project.json("plan debian-12-gen2")["network"],
        before["network"]
    );
}
