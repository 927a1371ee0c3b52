//! A raw client on one side of the gateway, and a small server on the other, both on loopback.

use super::wire::Request;
use super::*;
use crate::fetch::{Keeper, http::Client, store::Store};
use crate::plan::network::Network;
use std::io::Read;
use std::net::Shutdown;
use std::net::SocketAddr;
use std::path::Path;
use std::thread;

fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

fn server() -> SocketAddr {
    let (listener, address) = listen();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let request = Request::read(&mut BufReader::new(&client))
                .unwrap()
                .unwrap();
            let (path, query) = request
                .target
                .split_once('?')
                .unwrap_or((&request.target, ""));
            let away = format!("Location: http://{query}/\r\n\r\n");
            let (status, rest) = match path {
                "/a.deb" => ("200 OK", "Content-Length: 7\r\n\r\npackage"),
                "/index" => ("200 OK", "\r\nunsized"),
                "/away" => ("302 Found", away.as_str()),
                _ => ("404 Not Found", "Content-Length: 0\r\n\r\n"),
            };
            write!(client, "HTTP/1.1 {status}\r\nConnection: close\r\n{rest}").unwrap();
        }
    });
    address
}

fn gateway(cache: &Path, server: SocketAddr, offline: bool) -> (Gateway, SocketAddr) {
    Keeper::start(cache).unwrap();
    let mut network = Network::default();
    let mirror = format!("http://{server}");
    network.mirrors.insert("http://repo.test".into(), mirror);
    let fetcher = Fetcher {
        client: Arc::new(Client::new(&network).unwrap()),
        store: Arc::new(Store::at(cache.to_owned())),
        network: Arc::new(network),
        kept: None,
        keeper: Some(Keeper(cache.to_owned())),
        offline,
    };
    let (listener, address) = listen();
    (Gateway::start(listener, &fetcher).unwrap(), address)
}

/// Sends all requests at once, as apt does.
fn ask(gateway: SocketAddr, requests: &[&str]) -> String {
    let mut client = TcpStream::connect(gateway).unwrap();
    for request in requests {
        write!(client, "{request} HTTP/1.1\r\n\r\n").unwrap();
    }
    client.shutdown(Shutdown::Write).unwrap();
    let mut answers = String::new();
    client.read_to_string(&mut answers).unwrap();
    answers
}

fn statuses(answers: &str) -> Vec<&str> {
    let heads = answers.split("HTTP/1.1 ").skip(1);
    heads.map(|head| &head[..3]).collect()
}

#[test]
fn what_was_served_is_served_again_offline_unless_it_took_a_token() {
    let (cache, server) = (tempfile::tempdir().unwrap(), server());
    let requests = [
        "GET http://repo.test/a.deb",
        "GET http://repo.test/index",
        "GET http://repo.test/optional",
        "GET http://repo.test/a.deb?sig=secret",
    ];
    for (offline, last) in [(false, "200"), (true, "403")] {
        let (gateway, address) = gateway(cache.path(), server, offline);
        let answers = ask(address, &requests);
        assert_eq!(statuses(&answers), ["200", "200", "404", last], "{answers}");
        assert!(answers.contains("package") && answers.contains("unsized"));
        assert!(!answers.contains("secret"), "{answers}");
        assert_eq!(gateway.hosts_used(), [server.to_string()]);
        assert_eq!(gateway.refusals().len(), usize::from(offline));
    }
}

#[test]
fn only_allowed_hosts_are_reached_also_by_tunnel_or_redirect() {
    let (cache, server) = (tempfile::tempdir().unwrap(), server());
    let (other, unlisted) = listen();
    other.set_nonblocking(true).unwrap();
    let (gateway, address) = gateway(cache.path(), server, false);
    let tunnelled = ask(address, &[&format!("CONNECT {server}"), "GET /a.deb"]);
    assert!(tunnelled.ends_with("package"), "{tunnelled}");
    for request in [
        format!("GET http://{unlisted}/"),
        format!("CONNECT {unlisted}"),
        format!("GET http://repo.test/away?{unlisted}"),
    ] {
        assert_eq!(statuses(&ask(address, &[&request])), ["403"], "{request}");
    }
    let refusal = format!("`{unlisted}` is not an allowed host; add it to `network.allow`");
    assert_eq!(gateway.refusals(), [refusal]);
    assert!(other.accept().is_err());
}

#[test]
fn a_tunnel_leads_through_the_companys_proxy() {
    let (cache, server) = (tempfile::tempdir().unwrap(), server());
    let (company, proxy) = gateway(cache.path(), server, false);
    let mut network = Network::default();
    network.proxy = Some(format!("http://{proxy}"));
    let proxies = Client::new(&network).unwrap().proxies;
    let tunnel = |to| proxies.tunnel(&Url::parse(&format!("https://{to}")).unwrap());
    let mut stream = tunnel(server).unwrap();
    stream.write_all(b"GET /a.deb HTTP/1.1\r\n\r\n").unwrap();
    assert!(
        std::io::read_to_string(stream)
            .unwrap()
            .ends_with("package")
    );
    assert_eq!(company.hosts_used(), [server.to_string()]);
    assert_eq!(
        tunnel(proxy).unwrap_err().to_string(),
        "the proxy answered 403"
    );
}

#[test]
fn a_kept_folder_names_the_host_of_an_address_that_holds_a_secret() {
    crate::report::redact::register("entitlement-4711");
    let cache = tempfile::tempdir().unwrap();
    let (_gateway, address) = gateway(cache.path(), server(), false);
    let routed = "GET http://repo.test:3128/vhd-via/http/repo.test";
    let requests = ["/a.deb", "/entitlement-4711/a.deb"].map(|path| format!("{routed}{path}"));
    assert_eq!(
        statuses(&ask(address, &[&requests[0], &requests[1]])).len(),
        2
    );
    let list = fs_err::read_to_string(cache.path().join("kept.tsv")).unwrap();
    assert!(
        list.ends_with("\thttp://repo.test/a.deb\nunseen\t127.0.0.1\n"),
        "{list}"
    );
}
